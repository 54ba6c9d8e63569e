// One visitor from several lambdas, for std::visit.
#pragma once

namespace samovar {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace samovar
