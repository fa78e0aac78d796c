// The frontend's view of Python during one trace. It records each read, with a guard for what it revealed.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "bindings/reads.h"
#include "frontend/host.h"
#include "frontend/trace.h"

namespace vicinal::bindings {

class PythonHost final : public frontend::Host {
  using Object = frontend::Object;

 public:
  /// `device` is the graph's, where every tensor but a 0-d one on the CPU must be.
  PythonHost(Findings roots, py::object device);

  /// The call's argument at this position or keyword, which messages will call `name`.
  Object argument(Root root, const py::object& key, std::string name);
  const Findings& findings() const { return findings_; }
  std::vector<Read> take_reads() { return std::move(reads_); }
  /// For `explain`: the code and the source of each function, as spans number them, and each input's name.
  py::tuple origin_of(const std::vector<frontend::Input>& inputs) const;

  Object variable(Object function, const std::string& name) override;
  Object attribute(Object object, const std::string& name) override;
  Object item(Object object, const frontend::Literal& key) override;
  Object named(std::string_view name) override;
  Object apply(std::string_view function, const std::vector<Object>& arguments) override;
  frontend::Description describe(Object object) override;
  int64_t pin(Object object) override;
  const frontend::ast::Node& definition(Object function) override;
  frontend::Literal fold(std::string_view function, const std::vector<frontend::Literal>& arguments) override;
  std::string path_of(Object object) const override { return reads_[index_of(object)].path; }
  frontend::Excerpt excerpt(const ir::Span& span) const override;

 private:
  struct Source {
    py::object code;
    py::object recovered;
    frontend::ast::Node tree;
  };

  static uint32_t index_of(Object object) { return static_cast<uint32_t>(object); }
  py::handle found(Object object) const { return findings_[index_of(object)].object; }
  /// `identity` tells this read from others with the same step and parents.
  Object record(Read read, std::string_view identity);
  std::pair<frontend::Description, Guard> examine(Object object) const;

  py::module_ helpers_ = py::module_::import("vicinal._host");
  py::object device_;
  std::vector<Read> reads_;
  Findings findings_;
  std::map<std::string, Object> recorded_;
  std::deque<Source> sources_;
};

}  // namespace vicinal::bindings
