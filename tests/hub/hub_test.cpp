#include "hub/listing.h"
#include "hub/model_name.h"
#include "hub/variants.h"
#include "support/files.h"

namespace samovar::hub {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;
using Paths = std::vector<std::string>;

std::vector<Variant> variants_of(const Paths& paths) {
  Listing listing;
  for (const std::string& path : paths) listing[path] = {};
  return variants_in(listing);
}

// The chosen file, or the error.
std::string choice(const Paths& paths, const std::string& quant) {
  std::string entry;
  const std::string error = error_of([&] { entry = choose_variant(variants_of(paths), {"o/r", quant}).entry; });
  return entry.empty() ? error : entry;
}

Paths many_quants() {
  return {"README.md",
          "config.json",
          "imatrix_unsloth.gguf",
          "Qwen3-BF16.imatrix.gguf",
          "mmproj-F16.gguf",
          "Qwen3-mmproj-Q4_K_M.gguf",
          "Qwen3-Q4_K_M.gguf",
          "Qwen3-Q4_K_M_L.gguf",
          "Qwen3-UD-Q4_K_M.gguf",
          "Qwen3-IQ4_XS-imatrix.gguf",
          "Qwen3.f16.gguf",
          "qwen3_q5_0.gguf",
          "Q6_K/model.gguf",
          "BF16/Qwen3-BF16-00001-of-00002.gguf",
          "BF16/Qwen3-BF16-00002-of-00002.gguf",
          "UD-Q2_K_XL/Qwen3-UD-Q2_K_XL-00001-of-00001.gguf"};
}

TEST(ModelName, SplitsAtTheFirstColon) {
  EXPECT_EQ(ModelName::parse("Owner_1/model-2.5").repository, "Owner_1/model-2.5");
  EXPECT_EQ(ModelName::parse("o/r").quant, "");
  EXPECT_EQ(ModelName::parse("o/r:BF16/a:b.gguf").quant, "BF16/a:b.gguf");
  EXPECT_EQ(ModelName::parse("o/r:q8_0").text(), "o/r:q8_0");
}

TEST(ModelName, TakesWhatPeoplePaste) {
  const std::pair<const char*, const char*> cases[]{
      {" o/r\r\n", "o/r"},
      {"o/r/", "o/r"},
      {"hf.co/o/r", "o/r"},
      {"hf.co/o/r:Q8_0", "o/r:Q8_0"},
      {"huggingface.co/o/r:latest", "o/r:latest"},
      {"https://www.huggingface.co/o/r/", "o/r"},
      {"https://huggingface.co/o/r?local-app=llama.cpp#usage", "o/r"},
      {"https://huggingface.co/o/r?show_file_info=Q8_0%2Fm.gguf&x=y", "o/r:Q8_0/m.gguf"},
      {"https://huggingface.co/o/r/tree/main", "o/r"},
      {"https://huggingface.co/o/r/tree/main/UD-Q2_K_XL", "o/r:UD-Q2_K_XL/"},
      {"https://huggingface.co/o/r/tree/refs%2Fpr%2F3", "o/r@refs/pr/3"},
      {"https://huggingface.co/o/r/blob/refs/pr/3/m.gguf", "o/r@refs/pr/3:m.gguf"},
      {"https://huggingface.co/o/r/blob/main/a%20b/m.gguf", "o/r:a b/m.gguf"},
      {"https://huggingface.co/o/r/resolve/v2/m.gguf?download=true", "o/r@v2:m.gguf"},
      {"https://huggingface.co/o/r/blob/main/model-00002-of-00004.safetensors", "o/r:safetensors"},
      {"https://huggingface.co/o/r/blob/main/README.md", "o/r:latest"},
      {"hf://o/r@v2", "o/r@v2"},
      {"hf://o/r@v2/Q8_0/m.gguf", "o/r@v2:Q8_0/m.gguf"},
      {"hf://o/r@refs/pr/3/m.gguf", "o/r@refs/pr/3:m.gguf"},
      {"https://hf.co/o/r.git", "o/r"},
      {"hf://o/r/m.gguf", "o/r:m.gguf"},
      {"o/r/Q8_0/m.gguf", "o/r:Q8_0/m.gguf"},
      {"o/r@main", "o/r"},
      {"o/r@v2:Q8_0", "o/r@v2:Q8_0"},
      {"o/r:Q8_0@v2", "o/r@v2:Q8_0"},
      {"o/r:m@2.gguf", "o/r:m@2.gguf"},
  };
  for (const auto& [pasted, plain] : cases) {
    EXPECT_EQ(ModelName::parse(pasted).text(), plain) << pasted;
    EXPECT_EQ(ModelName::parse(plain).text(), plain);
  }
  EXPECT_EQ(ModelName::parse("o/r:m@2.gguf").revision, "");
}

TEST(ModelName, RefusesWhatIsNoRepository) {
  const std::string too_long = "o/" + std::string(97, 'r');
  for (const char* text : {"",
                           "gpt2",
                           "/r",
                           "o/",
                           "o/r:",
                           ":Q8_0",
                           "o/r/x",
                           "../r",
                           "o/..",
                           "o/a..b",
                           "a--b/r",
                           "o-/r",
                           "o/r?x",
                           "o /r",
                           "o/r@",
                           "o/r@../x",
                           "o/r@a//b",
                           "o/r@a@b",
                           "hf.co/o",
                           "hf.co/datasets/o/r",
                           "hf.co/o/r/discussions/3",
                           "hf.co/o/r/tree/%2E%2E",
                           "https://example.org/o/r",
                           too_long.c_str()}) {
    EXPECT_THAT(error_of([&] { ModelName::parse(text); }), HasSubstr("owner/repository")) << text;
  }
}

TEST(Variants, AQuantMatchesWholeWordsInAnyCase) {
  EXPECT_EQ(choice(many_quants(), ""), "Qwen3-Q4_K_M.gguf");
  EXPECT_EQ(choice(many_quants(), "q4_k_m"), "Qwen3-Q4_K_M.gguf");
  EXPECT_EQ(choice(many_quants(), "Q4_K_M_L"), "Qwen3-Q4_K_M_L.gguf");
  EXPECT_EQ(choice(many_quants(), "ud-q4_k_m"), "Qwen3-UD-Q4_K_M.gguf");
  EXPECT_EQ(choice(many_quants(), "F16"), "Qwen3.f16.gguf");
  EXPECT_EQ(choice(many_quants(), "Q5_0"), "qwen3_q5_0.gguf");
  EXPECT_EQ(choice({"Q2.5-f16-Q8_0.gguf", "Q2.5-f16.gguf"}, "Q8_0"), "Q2.5-f16-Q8_0.gguf");
  EXPECT_THAT(choice(many_quants(), "Q4_K"), HasSubstr("has no Q4_K model"));
  EXPECT_THAT(choice({"m-BF16.gguf"}, "F16"), HasSubstr("has no F16 model"));
}

TEST(Variants, APlainQuantFindsItsDynamicMixWhereThereIsNoOther) {
  const Paths paths{"m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "m-Q8_0.gguf", "m-MXFP4_MOE.gguf"};
  for (const char* quant : {"", "latest", "Q4_K_M", "ud-q4_k_m"}) EXPECT_EQ(choice(paths, quant), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(choice(paths, "q4_k_xl"), "m-UD-Q4_K_XL.gguf");
  EXPECT_EQ(choice(paths, "MXFP4"), "m-MXFP4_MOE.gguf");
  EXPECT_THAT(choice(paths, "UD-Q8_0"), HasSubstr("has no UD-Q8_0 model"));
}

TEST(Variants, TheSmallestTypesAreQuantsToo) {
  const Paths quants{"IQ1_S", "IQ1_M", "Q1_0", "Q2_0", "TQ1_0", "TQ2_0"};
  for (const std::string prefix : {"m-1.7B-", "m-UD-", "m."}) {
    Paths paths;
    for (const std::string& quant : quants) paths.push_back(prefix + quant + ".gguf");
    for (size_t i = 0; i < quants.size(); ++i) EXPECT_EQ(choice(paths, quants[i]), paths[i]);
  }
}

TEST(Variants, DraftHeadsAreNotModels) {
  const Paths paths{"MTP/mtp-m-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf", "dspark-m-BF16.gguf",
                    "m-MXFP4.gguf"};
  EXPECT_EQ(choice(paths, ""), "m-MXFP4.gguf");
  EXPECT_THAT(choice(paths, "Q8_0"), HasSubstr("one of: MXFP4."));
  EXPECT_THAT(choice(paths, "eagle3-m-Q8_0.gguf"), HasSubstr("draft head"));
}

TEST(Variants, SizeDistinguishesADraftHeadFromAModelThatIncludesOne) {
  const Listing listing{{"m-Q4_K_M.gguf", {4000}},
                        {"m-MTP-Q6_K-00001-of-00002.gguf", {10}},
                        {"m-MTP-Q6_K-00002-of-00002.gguf", {6000}},
                        {"MTP/m-Q8_0.gguf", {400}},
                        {"m-eagle3-F16.gguf", {800}}};
  EXPECT_EQ(list_tags(variants_in(listing)), "Q6_K, Q4_K_M");
  EXPECT_EQ(list_tags(variants_in({{"m-MTP-IQ1_S.gguf", {1000}}, {"m-MTP-BF16.gguf", {16000}}})), "BF16, IQ1_S");
  EXPECT_EQ(list_tags(variants_in({{"m-MTP-Q4_K_M.gguf", {4500}}, {"m-BF16.gguf", {16000}}})), "BF16, Q4_K_M");
}

TEST(Variants, ADraftHeadIsNoModelWhereItIsTheOnlyFile) {
  EXPECT_TRUE(variants_in({{"MTP/m-Q8_0-MTP.gguf", {400}}}).empty());
}

TEST(Variants, AModelThatIsPublishedWholeAndSplitIsOne) {
  EXPECT_EQ(choice({"m-q4_k_m-00001-of-00002.gguf", "m-q4_k_m-00002-of-00002.gguf", "m-q4_k_m.gguf"}, ""),
            "m-q4_k_m.gguf");
}

TEST(Variants, TheEndOfANamePicksItsModel) {
  EXPECT_EQ(choice({"m.i1-Q4_K_M.gguf", "m.i1-Q6_K.gguf"}, "i1-Q4_K_M"), "m.i1-Q4_K_M.gguf");
}

TEST(Variants, SubfoldersAndShardsMakeOneModel) {
  EXPECT_EQ(choice(many_quants(), "bf16"), "BF16/Qwen3-BF16-00001-of-00002.gguf");
  EXPECT_EQ(choice(many_quants(), "Q6_K"), "Q6_K/model.gguf");
  EXPECT_EQ(choice({"new/m-Q8_0.gguf", "newer/m-Q8_0.gguf"}, "new/"), "new/m-Q8_0.gguf");
  EXPECT_EQ(choice(many_quants(), "UD-Q2_K_XL"), "UD-Q2_K_XL/Qwen3-UD-Q2_K_XL-00001-of-00001.gguf");
}

TEST(Variants, AFileNameOrPathPicksItsModel) {
  for (const char* name : {"BF16/Qwen3-BF16-00002-of-00002.gguf", "Qwen3-BF16-00001-of-00002.gguf", "qwen3-bf16"}) {
    EXPECT_EQ(choice(many_quants(), name), "BF16/Qwen3-BF16-00001-of-00002.gguf") << name;
  }
}

TEST(Variants, ProjectorsAndImportanceMatricesAreNotModels) {
  EXPECT_EQ(list_tags(variants_of(many_quants())),
            "BF16, Q6_K, IQ4_XS, Q4_K_M, Q4_K_M_L, UD-Q4_K_M, F16, UD-Q2_K_XL, Q5_0");
  EXPECT_THAT(choice({"mmproj-Q4_K_M.gguf", "pytorch_model.bin", "config.json"}, ""), HasSubstr("has no GGUF model"));
}

TEST(Variants, TheDefaultFallsBackToQ8OrTheOnlyModel) {
  EXPECT_EQ(choice({"tiny.gguf", "mmproj.gguf"}, ""), "tiny.gguf");
  EXPECT_EQ(choice({"m-Q8_0.gguf", "m-F16.gguf"}, ""), "m-Q8_0.gguf");
  EXPECT_THAT(choice({"m-Q6_K.gguf", "m-F16.gguf"}, ""), HasSubstr("one of: F16, Q6_K."));
}

TEST(Variants, EachListedCandidatePicksItself) {
  const Paths paths{"a-Q4_K_M.gguf", "b-Q4_K_M.gguf", "old/b-Q4_K_M.gguf", "x/c-Q4_K_M.gguf", "plain.gguf"};
  EXPECT_THAT(choice(paths, ""), HasSubstr("one of: a-Q4_K_M.gguf, b-Q4_K_M.gguf, old/b-Q4_K_M.gguf, c-Q4_K_M.gguf."));
  for (const Paths& repository : {paths, many_quants()}) {
    for (const Variant& variant : variants_of(repository)) EXPECT_EQ(choice(repository, variant.tag), variant.entry);
  }
}

TEST(Variants, SafetensorsTakeOnlyTheFilesThatAreRead) {
  const Paths paths{"config.json",          "model.safetensors.index.json", "chat_template.jinja", "tokenizer.json",
                    "original/config.json", "consolidated.safetensors",     "onnx/model.onnx",     "vocab.json"};
  EXPECT_THAT(variants_of(paths).at(0).side_files,
              ElementsAre("chat_template.jinja", "config.json", "tokenizer.json", "model.safetensors.index.json"));
  EXPECT_THAT(choice(paths, "Q8_0"), HasSubstr("--quant"));
}

TEST(Variants, AMixedRepositoryPrefersTheDefaultQuantAndThenSafetensors) {
  EXPECT_EQ(choice({"config.json", "model.safetensors", "m-Q4_K_M.gguf"}, ""), "m-Q4_K_M.gguf");
  EXPECT_EQ(choice({"config.json", "model.safetensors", "m-Q4_K_M.gguf"}, "safetensors"), "model.safetensors");
  EXPECT_EQ(choice({"config.json", "model.safetensors", "m-Q8_0.gguf"}, ""), "model.safetensors");
  EXPECT_EQ(choice({"config.json", "model.safetensors", "m-UD-Q4_K_M.gguf"}, ""), "model.safetensors");
}

TEST(Listing, SurvivesBeingStored) {
  const Listing listing{{"a \"b\"\\é", {7, std::string(64, 'a'), std::string(40, 'b'), std::string(64, 'c')}}};
  const std::string json = format_stored_listing(listing);
  const Listing read = parse_stored_listing(json).value();
  EXPECT_EQ(read.at("a \"b\"\\é").checksum, std::string(64, 'a'));
  EXPECT_EQ(format_stored_listing(read), json);
  for (size_t size = 0; size + 1 < json.size(); ++size) EXPECT_FALSE(parse_stored_listing(json.substr(0, size)));
}

}  // namespace
}  // namespace samovar::hub
