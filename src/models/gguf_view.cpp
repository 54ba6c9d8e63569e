#include "models/gguf_view.h"

#include <algorithm>

namespace samovar {

void GgufView::add(GgufTensor tensor, size_t part_index, const Weight& part) {
  const auto known = std::ranges::find(tensors.rbegin(), tensors.rend(), tensor.name, &GgufTensor::name);
  GgufTensor& entry = known != tensors.rend() ? *known : tensors.emplace_back(std::move(tensor));
  if (entry.parts.size() == part_index) entry.parts.push_back(part);
}

}  // namespace samovar
