// The host program may have chosen a locale in which strtod, and so a chat template, takes "0.5" for 0.
#pragma once

#include <locale>
#include <new>

namespace samovar::library {

// While it lives, this thread alone has the C locale. No callback may run meanwhile.
class PlainLocale {
 public:
  PlainLocale() : plain_(newlocale(LC_ALL_MASK, "C", nullptr)) {
    if (plain_ == nullptr) throw std::bad_alloc();
    before_ = uselocale(plain_);
  }
  ~PlainLocale() {
    uselocale(before_);
    freelocale(plain_);
  }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;

 private:
  locale_t plain_;
  locale_t before_ = nullptr;
};

}  // namespace samovar::library
