// Tests what happens to a stream when memory runs out in the middle of an event.
#include "api/dialects.h"

#include <gtest/gtest.h>

#include "api/http_error.h"

namespace samovar {
namespace {

class FailingWriter : public ReplyWriter {
 public:
  explicit FailingWriter(const Json& body) : ReplyWriter(Fields(body, ""), "model") {}

  void add(const Delta& /*delta*/, const Reply& /*reply*/) override { send_named({{"type", "whole"}}); }
  Json end(const Reply& /*reply*/) override { return {}; }

  void fail_after_items(size_t count) {
    const auto item = [count](size_t index) {
      if (index >= count) throw std::bad_alloc();
      return Json("item");
    };
    send_named({{"type", "cut"}, {"items", lazy_.list(count + 1, item)}});
  }
};

TEST(ReplyWriter, DiscardsAnEventThatItCannotFinish) {
  FailingWriter writer(Json{{"stream", true}});
  writer.add({}, {});
  EXPECT_THROW(writer.fail_after_items(3), std::bad_alloc);
  EXPECT_EQ(writer.take_events(), "event: whole\ndata: {\"type\":\"whole\"}\n\n");
}

TEST(ReplyWriter, DropsTheConnectionIfAnUnfinishedEventIsPartlySent) {
  FailingWriter writer(Json{{"stream", true}});
  writer.spill_into([](std::string_view /*events*/) {});
  EXPECT_THROW(writer.fail_after_items(100'000), ConnectionLost);
}

}  // namespace
}  // namespace samovar
