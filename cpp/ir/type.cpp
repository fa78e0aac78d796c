#include "ir/type.h"

#include <fmt/ranges.h>

#include <functional>
#include <numeric>

namespace vicinal::ir {

int64_t elements_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Ints strides_of(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string name_of(Domain domain) {
  if (is_table(domain)) return fmt::format("{}{}", kDomainNames.back(), table_number(domain));
  return std::string(kDomainNames.at(static_cast<size_t>(domain)));
}

std::string to_string(const Type& type) {
  std::string text(name_of(type.dtype));
  if (!type.shape.empty()) text += fmt::format("[{}]", fmt::join(type.shape, ","));
  if (type.domain != Domain::Shared) text += fmt::format("@{}", name_of(type.domain));
  return text;
}

}  // namespace vicinal::ir
