// Writes JSON in pieces, and makes the items of its long lists only as they are written. As JSON, a log probability
// takes some fifty times the memory that it does in a reply, so no response is ever held whole.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "text/json.h"

namespace samovar {

using TextSink = std::function<void(std::string_view text)>;

class LazyJson {
 public:
  using ItemMaker = std::function<Json(size_t index)>;

  // These give values that stand for something else in what write() is given.
  Json list(size_t count, ItemMaker item);          // is written at most once, and then forgotten
  Json lasting_list(size_t count, ItemMaker item);  // may be written any number of times
  static Json verbatim(std::string_view text);      // JSON text, whose longest numbers parsing would round

  void write(const Json& json, const TextSink& sink);

 private:
  struct List {
    size_t count;
    ItemMaker item;
    bool lasts;
  };

  Json add(List list);
  void write_list(uint64_t number, const TextSink& sink);

  std::map<uint64_t, List> lists_;
  uint64_t list_count_ = 0;
};

// A response, with the lists that it refers to.
struct LazyDocument {
  void write(const TextSink& sink) { lists.write(root, sink); }

  Json root = Json::object();
  LazyJson lists;
};

}  // namespace samovar
