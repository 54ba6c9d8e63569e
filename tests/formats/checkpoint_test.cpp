// Files that must be refused, and their error messages. test_checkpoints.py reads valid files from other writers.
#include "formats/model_files.h"

namespace samovar::test {
namespace {

constexpr uint64_t kHuge = uint64_t{1} << 62;

std::string error_of_file(std::string_view bytes) { return error_of_opening(ScratchFolder().write("m.gguf", bytes)); }

std::string error_of_value(const std::string& value) { return error_of_file(GgufFile{.values = {value}}.bytes()); }

std::string error_of_tensors(const std::vector<std::string>& tensors) {
  return error_of_file(GgufFile{.tensors = tensors, .data = std::string(256, 'x')}.bytes());
}

TEST(Gguf, NestedArraysAndUnsupportedTypesAreSkipped) {
  const ScratchFolder folder;
  const Checkpoint model = Checkpoint::open(folder.write("m.gguf", sample_gguf().bytes()));
  EXPECT_FALSE(model.settings().has("nested"));
  EXPECT_FALSE(model.tensors().at("other").type);
  EXPECT_EQ(model.tensors().at("other").type_name, "Q8_K");
  EXPECT_EQ(as_text(model.tensors().at("matrix").data), std::string(68, 'm'));
  EXPECT_EQ(model.find("absent"), nullptr);
}

TEST(Gguf, OtherVersionsAreNamed) {
  EXPECT_THAT(error_of_file(GgufFile{.version = 1}.bytes()), explains("GGUF version 1", "Download a current file"));
  EXPECT_THAT(error_of_file(GgufFile{.version = 4}.bytes()), explains("GGUF version 4", "Update samovar"));
  EXPECT_THAT(error_of_file(GgufFile{.version = 3 << 24}.bytes()), explains("big-endian", "Download"));
}

TEST(Gguf, OtherFormatsAreRecognized) {
  EXPECT_THAT(error_of_file(""), explains("m.gguf is empty", "Download"));
  EXPECT_THAT(error_of_file("version https://git-lfs.github.com/spec/v1\n"), explains("LFS pointer", "git lfs pull"));
  EXPECT_THAT(error_of_file("\uFEFF\r\n<!DOCTYPE html>"), explains("a web page", "samovar pull"));
  EXPECT_THAT(error_of_file("PK\x03\x04 data.pkl"), explains("PyTorch or zip", "safetensors or GGUF"));
  EXPECT_THAT(error_of_file("tjgg...."), explains("old GGML format", "Download a GGUF"));
  EXPECT_THAT(error_of_file(sample_safetensors()), explains("not a GGUF file", "folder with config.json"));
}

TEST(Gguf, AFileTruncatedAnywhereIsIncomplete) {
  const std::string whole = sample_gguf().bytes();
  const auto incomplete = explains("m.gguf .* incomplete", "download it again");
  for (size_t size = 4; size < whole.size(); ++size) ASSERT_THAT(error_of_file(whole.substr(0, size)), incomplete);
}

TEST(Gguf, TruncationIsDetectedAmongUnsupportedTensorsToo) {
  EXPECT_THAT(error_of_tensors({gguf_tensor("w", {256}, kTensorQ8K, 4096)}), explains("tensor w", "incomplete"));
}

TEST(Gguf, AForksLayoutUnderAKnownIdIsDetectedByItsSize) {
  const auto error_with = [](uint64_t next_offset, size_t data_size) {
    GgufFile file{.tensors = {gguf_tensor("w", {1024}, kTensorQ2, 0)}, .data = std::string(data_size, 'w')};
    if (next_offset > 0) file.tensors.push_back(gguf_tensor("next", {8}, kTensorF32, next_offset));
    return error_of_file(file.bytes());
  };
  const auto foreign = explains("tensor w takes .* as Q2_0 it would take 288", "fork of llama.cpp");
  EXPECT_THAT(error_with(256, 512), foreign);
  EXPECT_THAT(error_with(448, 512), foreign);
  EXPECT_THAT(error_with(0, 448), foreign);
}

TEST(Gguf, CountsThatTheFileCannotHoldAreNamed) {
  const auto refusal = [](const std::string& things) {
    return explains(fmt::format("announces {} {}, more than its", kHuge, things), "download it again");
  };
  EXPECT_THAT(error_of_file("GGUF" + raw(3U, kHuge, uint64_t{0})), refusal("tensors"));
  EXPECT_THAT(error_of_file("GGUF" + raw(3U, uint64_t{0}, kHuge)), refusal("metadata entries"));
  EXPECT_THAT(error_of_value(counted("key") + raw(kText, kHuge)), refusal("bytes of text"));
  EXPECT_THAT(error_of_value(counted("key") + raw(kList, kF32, kHuge)), refusal("list elements"));
}

TEST(Gguf, DamagedValuesAreNamed) {
  const auto damaged = [](const std::string& cause) { return explains(cause, "damaged; download it again"); };
  const std::string flag = counted("key") + raw(kBool, true);
  EXPECT_THAT(error_of_file(GgufFile{.values = {flag, flag}}.bytes()), damaged("'key' twice"));
  EXPECT_THAT(error_of_value(counted("key") + raw(13U)), damaged("unknown type 13"));
  for (const uint32_t alignment : {0U, 48U, 1U << 31}) {
    EXPECT_THAT(error_of_value(counted("general.alignment") + raw(kU32, alignment)), damaged("alignment of"));
  }
  std::string nested = counted("key") + raw(kList);
  for (int depth = 0; depth < 100; ++depth) nested += raw(kList, uint64_t{1});
  EXPECT_THAT(error_of_value(nested), damaged("nests lists"));
}

TEST(Gguf, DamagedTensorsAreNamed) {
  const auto damaged = [](const std::string& cause) { return explains(cause, "damaged; download"); };
  const std::string first = gguf_tensor("w", {16}, kTensorF32, 0);
  EXPECT_THAT(error_of_tensors({first, gguf_tensor("w", {16}, kTensorF32, 64)}), damaged("repeats tensor w"));
  EXPECT_THAT(error_of_tensors({first, gguf_tensor("v", {16}, kTensorF32, 32)}), damaged("less room for tensor w"));
  EXPECT_THAT(error_of_tensors({gguf_tensor("w", {1, 1, 1, 1, 1}, kTensorF32, 0)}), damaged("5 dimensions"));
  EXPECT_THAT(error_of_tensors({gguf_tensor("w", {32, 8}, kTensorQ4K, 0)}), damaged("rows of 32 .* blocks of 256"));
  EXPECT_THAT(error_of_tensors({gguf_tensor(std::string(99'999, 'w'), {}, kTensorF32, 0)}), damaged("bytes of a name"));
}

TEST(Gguf, SizesDoNotWrapAround) {
  for (const std::string& tensor :
       {gguf_tensor("w", {kHuge, 4}, kTensorF32, 0), gguf_tensor("w", {kHuge}, kTensorF32, 0),
        gguf_tensor("w", {kHuge / 2}, kTensorF32, 2 * kHuge), gguf_tensor("w", {8}, kTensorF32, UINT64_MAX - 31)}) {
    EXPECT_THAT(error_of_tensors({tensor}), explains("tensor w .* any file", "damaged; download"));
  }
}

std::string shard(uint16_t number, uint32_t tensors_in_all = 2) {
  return GgufFile{.values = {counted("split.no") + raw(kU16, number), counted("split.count") + raw(kU16, uint16_t{2}),
                             counted("split.tensors.count") + raw(kU32, tensors_in_all)},
                  .tensors = {gguf_tensor(fmt::format("w{}", number), {8}, kTensorF32, 0)},
                  .data = std::string(32, 'x')}
      .bytes();
}

TEST(SplitGguf, MissingMisnamedAndMixedShardsAreNamed) {
  const ScratchFolder folder;
  const auto first = folder.write("m-00001-of-00002.gguf", shard(0));
  EXPECT_THAT(error_of_opening(first), explains("m-00002-of-00002.gguf is missing. It is shard 2 of 2", "download"));
  const auto second = folder.write("m-00002-of-00002.gguf", shard(0));
  EXPECT_THAT(error_of_opening(first), explains("m-00002-of-00002.gguf is shard 1 of 2", "original names"));
  folder.write(second, shard(1));
  EXPECT_EQ(Checkpoint::open(second).path(), first);
  folder.write(first, shard(0, 3));
  EXPECT_THAT(error_of_opening(first), explains("announces 3 tensors, but its shards hold 2", "download them again"));
  EXPECT_THAT(error_of_file(shard(0) + shard(1)), explains("is shard 1 of 2", "cannot be joined with cat"));
}

TEST(SplitGguf, OnlyTheExactPatternMakesShards) {
  for (const char* name : {"", "m.gguf", "m-1-of-2.gguf", "m-00001-of-00000.gguf", "m-00001-of-00002.gguf.part"}) {
    EXPECT_THAT(gguf_shard_names(name), testing::ElementsAre(name));
  }
}

class Folder : public testing::Test {
 protected:
  void SetUp() override { folder.write("config.json", R"({"model_type": "llama"})"); }

  std::string error_with(const std::string& name, std::string_view content) const {
    folder.write(name, content);
    return error_of_opening(folder.path());
  }

  std::string error_with_tensor(const std::string& fields) const {
    return error_with("model.safetensors", counted(R"({"w": {)" + fields + "}}") + std::string(16, 'x'));
  }

  ScratchFolder folder;
};

TEST_F(Folder, WhatIsMissingIsNamed) {
  EXPECT_THAT(error_of_opening(folder.path() / "absent"), explains("absent does not exist", "Name a"));
  EXPECT_THAT(error_with("pytorch_model.bin", "PK"), explains("has no model.safetensors", "Download"));
  const auto weights = folder.write("bare/model.safetensors", sample_safetensors());
  EXPECT_THAT(error_of_opening(weights.parent_path()), explains("has no config.json", "Name a"));
  EXPECT_THAT(error_of_opening(weights), explains("holds weights only", "Name the folder"));
}

TEST_F(Folder, APathThatCannotBeFollowedIsNotCalledAbsent) {
  std::filesystem::create_symlink("loop", folder.path() / "loop");
  EXPECT_THAT(error_of_opening(folder.path() / "loop"), testing::HasSubstr("loop: Too many levels of symbolic links"));
}

TEST_F(Folder, ABadIndexOrAMissingShardIsNamed) {
  const auto error_with_map = [&](const std::string& map) {
    return error_with("model.safetensors.index.json", R"({"weight_map": )" + map + "}");
  };
  folder.write("a", sample_safetensors());
  EXPECT_THAT(error_with_map(R"({"x": "a", "y": "b"})"), explains("/b is missing. It is shard 2 of 2", "download"));
  EXPECT_THAT(error_with("b", sample_safetensors()), explains("/b repeats tensor", "download it again"));
  EXPECT_THAT(error_with_map(R"({"x": "../a"})"), explains("'../a', which is not a file in", "download it again"));
  EXPECT_THAT(error_with_map(R"({"x": 1})"), explains("weight_map.x should be a text", "download it again"));
  EXPECT_THAT(error_with_map("{}"), explains("lacks the setting weight_map", "download it again"));
}

TEST_F(Folder, WeightsTruncatedAnywhereAreIncomplete) {
  const std::string whole = sample_safetensors();
  const auto incomplete = explains("model.safetensors .* incomplete", "download it again");
  for (size_t size = 9; size < whole.size(); ++size) {
    ASSERT_THAT(error_with("model.safetensors", whole.substr(0, size)), incomplete) << size;
  }
}

TEST_F(Folder, OtherFormatsAreRecognized) {
  EXPECT_THAT(error_with("model.safetensors", ""), explains("is empty", "Download"));
  EXPECT_THAT(error_with("model.safetensors", "version https://git-lfs"), explains("LFS pointer", "git lfs pull"));
  EXPECT_THAT(error_with("model.safetensors", sample_gguf().bytes()), explains("not a safetensors file", "Name a"));
  EXPECT_THAT(error_with("model.safetensors", raw(UINT64_MAX) + "{}"), explains("announces a header", "download"));
}

TEST_F(Folder, DamagedTensorsAreNamed) {
  const std::pair<std::string, std::string> cases[]{
      {R"("dtype": "F32", "shape": [4], "data_offsets": [0, 12])", "offsets of tensor w"},
      {R"("dtype": "I64", "shape": [1], "data_offsets": [8, 0])", "offsets of tensor w"},
      {R"("dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0])", "larger than any file"},
      {R"("dtype": "F32", "shape": [1], "data_offsets": [18446744073709551612, 0])", "larger than any file"},
      {R"("dtype": "F32", "shape": [-4], "data_offsets": [0, 16])", "damaged header"},
      {R"("dtype": "F32", "shape": [4], "data_offsets": [0])", "damaged header"},
      {R"("shape": [4], "data_offsets": [0, 16])", "damaged header"},
      {R"("dtype": )", "damaged header"},
  };
  for (const auto& [fields, cause] : cases) EXPECT_THAT(error_with_tensor(fields), explains(cause, "again")) << fields;
}

TEST_F(Folder, SideSettingsAreEmptyWhereThereIsNoFile) {
  folder.write("model.safetensors", sample_safetensors());
  folder.write("generation_config.json", R"({"top_k": 20})");
  const Checkpoint model = Checkpoint::open(folder.path());
  EXPECT_EQ(model.side_settings("generation_config.json").integer("top_k"), 20);
  EXPECT_TRUE(model.side_settings("tokenizer_config.json").values().empty());
  const Checkpoint gguf = Checkpoint::open(folder.write("m.gguf", sample_gguf().bytes()));
  EXPECT_TRUE(gguf.side_settings("generation_config.json").values().empty());
}

TEST(Heads, AShortHeadAsksForMoreAndAWholeHeaderNeedsNoWeights) {
  for (const auto format : {CheckpointFormat::gguf, CheckpointFormat::hugging_face}) {
    const bool gguf = format == CheckpointFormat::gguf;
    const std::string file = gguf ? sample_gguf().bytes() : sample_safetensors();
    const std::string last = gguf ? sample_gguf().tensors.back() : "}}";
    const size_t header_size = file.rfind(last) + last.size();
    for (size_t size = 0; size < header_size; ++size) {
      ASSERT_THROW(read_head(format, {file.data(), size}, file.size()), HeaderIncomplete) << size;
    }
    const Checkpoint model = read_head(format, {file.data(), header_size}, file.size());
    EXPECT_EQ(model.tensors().at("matrix").size, gguf ? 68U : 12U);
    EXPECT_TRUE(model.tensors().at("matrix").data.empty());
  }
}

}  // namespace
}  // namespace samovar::test
