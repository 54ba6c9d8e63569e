// Linked into sanitized tests, so that the leaks reported are the project's own.

#pragma GCC visibility push(default)
int keep_loaded(void* library) __asm__("dlclose");
const char* known_leaks() __asm__("__lsan_default_suppressions");
#pragma GCC visibility pop

// What an unloaded Vulkan driver's globals point to would count as lost, and its frames would have no name.
int keep_loaded(void* /*library*/) { return 0; }

// The layer leaks cycles of its own records. A Vulkan object that the back end leaks is still one of its findings.
const char* known_leaks() { return "leak:libVkLayer_khronos_validation.so"; }
