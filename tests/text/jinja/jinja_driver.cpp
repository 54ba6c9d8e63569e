// jinja_driver: renders each template on standard input, without variables. A zero byte ends each template and each
// result. A result is "+" followed by the output, or "-" followed by the error message.
#include <iostream>
#include <string>

#include "base/error.h"
#include "text/jinja/template.h"

int main() {
  for (std::string source; std::getline(std::cin, source, '\0');) {
    try {
      const std::string output = samovar::jinja::Template("template", source).render({}).text;
      std::cout << '+' << output << '\0';
    } catch (const samovar::Error& error) {
      std::cout << '-' << error.what() << '\0';
    }
  }
}
