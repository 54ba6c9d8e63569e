#include <limits>

#include "formats/model_files.h"

namespace samovar::test {
namespace {

Settings parse(std::string_view json) { return Settings::from_json("config.json", json); }

TEST(Settings, NestedKeysAreJoinedAndNullsLeftOut) {
  const Settings settings = parse(R"({"rope": {"type": "yarn", "factor": 4.5, "beta": null}, "tied": true,
      "ids": [1, 2], "scales": [1, 0.5], "names": ["a"], "none": [], "templates": [{"name": "default"}, 7]})");
  EXPECT_EQ(settings.text("rope.type"), "yarn");
  EXPECT_EQ(settings.real("rope.factor"), 4.5);
  EXPECT_EQ(settings.real("rope.beta"), std::nullopt);
  EXPECT_EQ(settings.flag("tied"), true);
  EXPECT_THAT(settings.integers("ids"), testing::Pointee(testing::ElementsAre(1, 2)));
  EXPECT_THAT(settings.reals("scales"), testing::Pointee(testing::ElementsAre(1, 0.5)));
  EXPECT_THAT(settings.texts("names"), testing::Pointee(testing::ElementsAre("a")));
  EXPECT_THAT(settings.texts("none"), testing::Pointee(testing::IsEmpty()));
  EXPECT_EQ(settings.text("templates.0.name"), "default");
  EXPECT_EQ(settings.integer("templates.1"), 7);
}

TEST(Settings, NumbersAreTakenHoweverTheyAreSpelt) {
  const Settings settings = parse(R"({"theta": 10000, "length": 4096.0, "window": 1e3, "ids": [3, 4]})");
  EXPECT_EQ(settings.real("theta"), 10000);
  EXPECT_EQ(settings.integer("length"), 4096);
  EXPECT_EQ(settings.integer("window"), 1000);
  EXPECT_THAT(settings.one_or_more_integers("theta"), testing::ElementsAre(10000));
  EXPECT_THAT(settings.one_or_more_integers("length"), testing::ElementsAre(4096));
  EXPECT_THAT(settings.one_or_more_integers("ids"), testing::ElementsAre(3, 4));
  EXPECT_THAT(settings.one_or_more_integers("absent"), testing::IsEmpty());
}

TEST(Settings, NumbersThatOnlyPythonWritesAreRead) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const Settings settings = parse(R"({"text": "\" NaN Infinity 1000000000000000019884624838656 \\",
      "length": 1000000000000000019884624838656, "limit": [-Infinity, 0.0, Infinity], "loss": NaN})");
  EXPECT_EQ(settings.text("text"), R"(" NaN Infinity 1000000000000000019884624838656 \)");
  EXPECT_EQ(settings.real("length"), 1e30);
  EXPECT_THAT(settings.reals("limit"), testing::Pointee(testing::ElementsAre(-kLargest, 0, kLargest)));
  EXPECT_THAT(error_of([&] { settings.real("loss"); }), explains("loss should be a number", "Repair"));
}

TEST(Settings, AValueOfAnotherKindIsNamed) {
  const Settings settings = parse(R"({"layers": "12", "heads": 2.5, "length": 1e30, "tied": 1})");
  for (const std::string key : {"layers", "heads", "length"}) {
    EXPECT_THAT(error_of([&] { settings.integer(key); }), explains(key + " should be a whole number", "Repair"));
  }
  EXPECT_THAT(error_of([&] { settings.flag("tied"); }), explains("config.json: tied should be true or", "Repair"));
}

TEST(Settings, WhatIsNoJsonObjectIsRefused) {
  const std::string deep = R"({"a":)" + std::string(10'000, '[') + std::string(10'000, ']') + "}";
  for (const char* json : {"", " ", "{", R"({"a": 1,})", R"({"a": "\)", "{} {}", "{\"\xE9\": 1}", deep.c_str()}) {
    EXPECT_THAT(error_of([&] { parse(json); }), explains("config.json is not valid JSON", "Repair it")) << json;
  }
  EXPECT_THAT(error_of([] { parse("[1]"); }), explains("should hold a JSON object", "Repair it"));
}

TEST(Settings, ConfigIsReadAsEditorsSaveIt) {
  const std::string windows = "{\r\n\t\"layers\" : 12,\r\n\t\"name\": \"tea\"\r\n}\r\n\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : windows) utf16 += {c, '\0'};
  const ScratchFolder folder;
  folder.write("model.safetensors", sample_safetensors());
  for (const std::string& content : {windows, "\uFEFF" + windows, utf16}) {
    folder.write("config.json", content);
    const Checkpoint model = Checkpoint::open(folder.path());
    EXPECT_EQ(model.settings().integer("layers"), 12);
    EXPECT_EQ(model.settings().text("name"), "tea");
  }
}

}  // namespace
}  // namespace samovar::test
