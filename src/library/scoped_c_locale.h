// Guards against the host program's locale. With a decimal comma, strtod would read "0.5" in a chat template as 0.
#pragma once

#include <locale>
#include <new>

namespace samovar::library {

// Switches the current thread to the C locale for its lifetime. No callback of the caller's may run meanwhile.
class ScopedCLocale {
 public:
  ScopedCLocale() : c_locale_(newlocale(LC_ALL_MASK, "C", nullptr)) {
    if (c_locale_ == nullptr) throw std::bad_alloc();
    previous_ = uselocale(c_locale_);
  }
  ~ScopedCLocale() {
    uselocale(previous_);
    freelocale(c_locale_);
  }
  ScopedCLocale(const ScopedCLocale&) = delete;
  ScopedCLocale& operator=(const ScopedCLocale&) = delete;

 private:
  locale_t c_locale_;
  locale_t previous_ = nullptr;
};

}  // namespace samovar::library
