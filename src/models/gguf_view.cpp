#include "models/gguf_view.h"

#include <algorithm>

namespace samovar {

void GgufView::add(GgufTensor tensor, size_t part_index, const Weight& part) {
  const auto known = std::ranges::find(tensors.rbegin(), tensors.rend(), tensor.name, &GgufTensor::name);
  std::vector<Weight>& parts = (known != tensors.rend() ? *known : tensors.emplace_back(std::move(tensor))).parts;
  if (parts.size() == part_index) parts.push_back(part);
}

}  // namespace samovar
