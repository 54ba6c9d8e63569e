// Serializes JSON in pieces, and builds the items of long lists only as they are written. A log probability takes about
// fifty times more memory as a Json value than in a Reply, so no response is ever built whole.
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

  // Each returns a placeholder to put in a Json value. write() replaces it with the real content.
  Json list(size_t count, ItemMaker item);           // can be written once, and is then freed
  Json reusable_list(size_t count, ItemMaker item);  // can be written any number of times
  static Json verbatim(std::string_view text);       // JSON text as it is; parsing would round long numbers

  void write(const Json& json, const TextSink& sink);

 private:
  struct List {
    size_t count;
    ItemMaker item;
    bool is_reusable;
  };

  Json add(List list);
  void write_list(uint64_t number, const TextSink& sink);

  std::map<uint64_t, List> lists_;
  uint64_t list_count_ = 0;
};

// A response, together with the lazy lists that its placeholders refer to.
struct LazyDocument {
  void write(const TextSink& sink) { lists.write(root, sink); }

  Json root = Json::object();
  LazyJson lists;
};

}  // namespace samovar
