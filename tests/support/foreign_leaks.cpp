// Linked into sanitized tests, so that the leaks reported are the project's own.

#pragma GCC visibility push(default)
int keep_loaded(void* library) __asm__("dlclose");
const char* known_leaks() __asm__("__lsan_default_suppressions");
#pragma GCC visibility pop

// Keeps libraries loaded. If a Vulkan driver were unloaded, the memory that its globals point to would be reported as
// leaked, and its stack frames would have no names.
int keep_loaded(void* /*library*/) { return 0; }

// The validation layer leaks its own cyclic records. It still reports any Vulkan object that the back end leaks.
const char* known_leaks() { return "leak:libVkLayer_khronos_validation.so"; }
