// Tests of reading and writing ONNX models.
#include "network/onnx.h"

#include "expect_error.h"
#include "network/proto.h"
#include "scratch_folder.h"

namespace tenon::test {
namespace {

using namespace std::string_literals;

std::string model(const std::string& graph, const std::string& domain = "") {
  return field(1, 10) + field(2, "tenon") + field(7, graph) + field(8, field(1, domain) + field(2, 18));
}

std::string declaration(const std::string& name, int64_t type, const std::vector<std::string>& dimensions) {
  std::string shape;
  for (const std::string& dimension : dimensions) shape += field(1, dimension);
  return field(1, name) + field(2, field(1, field(1, type) + field(2, shape)));
}

std::string attribute(const std::string& name, const std::string& value, int64_t type) {
  return field(5, field(1, name) + value + field(20, type));
}

std::string externalWeight(const std::string& location, const std::string& offset, const std::string& length = "8") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return field(13, field(1, key) + field(2, value));
  };
  return model(field(5, tensorHead("w", 1, {2}) + entry("location", location) + entry("offset", offset) +
                            entry("length", length) + field(14, 1)));
}

/// Has every kind of attribute and dimension, in the order in which Tenon writes them.
std::string sample() {
  const std::string weight = tensorHead("w", 1, {2}) + field(9, bytesOf<float>({1, 2}));
  const std::string node = field(1, "x") + field(1, "") + field(1, "w") + field(2, "y") + field(3, "first") +
                           field(4, "Anything") + attribute("a", field(3, -7), 2) +
                           attribute("b", "\x15" + bytesOf<float>({0.5}), 1) + attribute("c", field(4, "text"), 3) +
                           attribute("d", field(5, field(2, 2) + field(9, "\x09")), 4) +
                           attribute("e", field(6, field(2, "e") + field(12, field(1, "x"))), 5) +
                           attribute("f", field(8, 1) + field(8, -1), 7) +
                           attribute("g", field(9, "p") + field(9, "q"), 8) + attribute("h", "", 6);
  return model(field(1, node) + field(2, "main") + field(5, weight) +
               field(11, declaration("x", 1, {field(2, "batch"), "", field(1, 0)})) +
               field(12, declaration("y", 7, {})));
}

Network parse(const std::string& bytes) { return Network::parse(std::as_bytes(std::span(bytes))); }

TEST(OnnxReader, ReadsDeclarationsAndWeights) {
  const Network network = parse(sample());
  EXPECT_EQ(network.opsets, (decltype(network.opsets){{"", 18}}));
  const std::vector<Dimension>& shape = network.graph.inputs.at(0).shape.value();
  ASSERT_EQ(shape.size(), 3);
  EXPECT_TRUE(shape[0].isDynamic() && shape[0].name == "batch");
  EXPECT_TRUE(shape[1].isDynamic() && shape[1].name.empty());
  EXPECT_EQ(shape[2].size, 0);
  EXPECT_EQ(network.graph.outputs.at(0).type, DataType::Int64);
  EXPECT_TRUE(network.graph.outputs[0].shape.value().empty());
  EXPECT_EQ(valuesOf<float>(network.graph.weights.at("w")), (std::vector<float>{1, 2}));
}

TEST(OnnxReader, ReadsEveryKindOfAttribute) {
  const Node node = parse(sample()).graph.nodes.front();
  EXPECT_EQ(node.inputs, (std::vector<std::string>{"x", "", "w"}));
  EXPECT_EQ(std::get<int64_t>(node.attributes.at("a")), -7);
  EXPECT_EQ(std::get<float>(node.attributes.at("b")), 0.5F);
  EXPECT_EQ(std::get<std::string>(node.attributes.at("c")), "text");
  EXPECT_EQ(valuesOf<uint8_t>(std::get<Tensor>(node.attributes.at("d"))), std::vector<uint8_t>{9});
  EXPECT_FALSE(std::get<std::shared_ptr<Graph>>(node.attributes.at("e"))->outputs.at(0).shape.has_value());
  EXPECT_EQ(std::get<std::vector<int64_t>>(node.attributes.at("f")), (std::vector<int64_t>{1, -1}));
  EXPECT_EQ(std::get<std::vector<std::string>>(node.attributes.at("g")), (std::vector<std::string>{"p", "q"}));
  EXPECT_TRUE(std::get<std::vector<float>>(node.attributes.at("h")).empty());
}

TEST(OnnxReader, NormalizesWhatExportersSpellDifferently) {
  const Network network =
      parse(model(field(1, field(4, "Relu") + field(7, "ai.onnx")) + field(11, declaration("w", 2, {})) +
                      field(11, declaration("x", 1, {field(1, -5), field(2, "?")})) +
                      field(5, tensorHead("w", 2, {}) + field(9, "w")),
                  "ai.onnx"));
  EXPECT_EQ(network.opsets.at(""), 18);
  EXPECT_EQ(network.graph.nodes.front().domain, "");
  ASSERT_EQ(network.graph.inputs.size(), 1);
  EXPECT_EQ(network.graph.inputs[0].shape.value().at(0).size, -1);
  EXPECT_EQ(network.graph.inputs[0].shape.value().at(1).name, "");
}

TEST(OnnxReader, LeavesRawWeightsWhereTheyLie) {
  const std::string bytes = sample();
  const Network network = onnx::read({std::as_bytes(std::span(bytes))}, {});
  EXPECT_EQ(network.graph.weights.at("w").data(), &bytes[bytes.find(bytesOf<float>({1, 2}))]);
}

TEST(OnnxReader, RefusesAModelCutAtAnyByte) {
  const std::string otherOpset = field(8, field(1, "com.example") + field(2, 1));
  std::string whole = sample();
  whole.insert(whole.size() - field(8, field(1, "") + field(2, 18)).size(), otherOpset);
  ASSERT_EQ(parse(whole).opsets.size(), 2);
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(failsWith([&] { parse(whole.substr(0, size)); }, {"truncated"})) << size;
  }
}

TEST(OnnxReader, ThrowsOnlyItsOwnErrorWhateverByteIsDamaged) {
  const std::string whole = sample();
  int refusals = 0;
  for (size_t position = 0; position < whole.size(); ++position) {
    for (const int mask : {1, 2, 4, 8, 16, 32, 64, 128, 255}) {
      std::string damaged = whole;
      damaged[position] = static_cast<char>(damaged[position] ^ mask);
      refusals += failsWith([&] { parse(damaged); }, {}) ? 1 : 0;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(OnnxReader, BoundsNesting) {
  std::string graph;
  for (int depth = 0; depth < 1000; ++depth) graph = field(1, field(4, "If") + attribute("g", field(6, graph), 5));
  EXPECT_TRUE(failsWith([&] { parse(model(graph)); }, {"nested more than 32"}));
}

TEST(OnnxReader, NamesWhatIsUnsupported) {
  EXPECT_TRUE(failsWith([] { parse(model(field(11, declaration("x", 8, {})))); }, {"input 'x'", "string"}));
  EXPECT_TRUE(failsWith([] { parse(model(field(5, tensorHead("w", 22, {})))); }, {"tensor 'w'", "int4"}));
  EXPECT_TRUE(failsWith([] { parse(model(field(11, field(1, "x") + field(2, field(4, ""))))); }, {"'x'", "sequence"}));
  EXPECT_TRUE(failsWith([] { parse(model(field(15, ""))); }, {"sparse"}));
  EXPECT_TRUE(failsWith(
      [] { parse(model(field(1, field(3, "n") + field(4, "Constant") + attribute("sparse_value", "", 11)))); },
      {"node 'n' (Constant)", "attribute 'sparse_value'"}));
}

TEST(NetworkLoad, SaysWhatAMistakenFileIs) {
  const ScratchFolder folder;
  const std::map<std::string, std::string> kinds{{"", "empty"},
                                                 {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
                                                 {"ftrt\0\0\0\0"s, "TensorRT plan"},
                                                 {"TENONENG\1", "Tenon engine"},
                                                 {"PK\3\4", "zip"},
                                                 {"<!DOCTYPE html>", "not an ONNX model"}};
  for (const auto& kind : kinds) {
    EXPECT_TRUE(failsWith([&] { Network::load(folder.write("m.onnx", kind.first)); }, {"m.onnx", kind.second}));
  }
}

TEST(NetworkLoad, FindsExternalDataPastFourGigabytesThroughALink) {
  const ScratchFolder folder;
  std::ofstream(folder / "blob").seekp(5'000'000'001) << bytesOf<float>({3, 4});
  std::filesystem::create_directory(folder / "snapshot");
  std::filesystem::create_symlink("../blob", folder / "snapshot/weights");
  const Network network = Network::load(folder.write("snapshot/m.onnx", externalWeight("weights", "5000000001")));
  EXPECT_EQ(valuesOf<float>(network.graph.weights.at("w")), (std::vector<float>{3, 4}));
}

TEST(NetworkLoad, RefusesExternalDataThatIsElsewhereMissingOrShort) {
  const ScratchFolder folder;
  const std::filesystem::path weights = folder.write("weights", "12345678");
  folder.write("pointer", "version https://git-lfs.github.com/spec/v1\n");
  const auto refuses = [&](const std::string& bytes, std::string_view reason) {
    return failsWith([&] { Network::load(folder.write("m.onnx", bytes)); }, {"m.onnx", "tensor 'w'", reason});
  };
  EXPECT_TRUE(refuses(externalWeight(weights, "0"), "must lie in the model's folder"));
  EXPECT_TRUE(refuses(externalWeight(".." / folder.path().filename() / "weights", "0"), "must lie in"));
  EXPECT_TRUE(refuses(externalWeight("absent", "0"), "absent': No such file"));
  EXPECT_TRUE(refuses(externalWeight("weights", "1"), "has only 8"));
  EXPECT_TRUE(refuses(externalWeight("weights", "18446744073709551615"), "has only 8"));
  EXPECT_TRUE(refuses(externalWeight("weights", "-1"), "not a number"));
  EXPECT_TRUE(refuses(externalWeight("weights", "0", "4"), "length is 4"));
  EXPECT_TRUE(refuses(externalWeight("pointer", "0"), "Git LFS"));
}

TEST(NetworkSave, WritesTheBytesThatItRead) {
  const ScratchFolder folder;
  parse(sample()).save(folder / "m.onnx");
  EXPECT_EQ(folder.read("m.onnx"), sample());
  EXPECT_FALSE(std::filesystem::exists(folder / "m.onnx.data"));
}

TEST(NetworkSave, MovesLargeWeightsOutOfAFileThatWouldBeTooLarge) {
  const ScratchFolder folder;
  const std::vector<float> ones(300, 1);
  const std::vector<float> twos(400, 2);
  Network network = parse(sample());
  network.graph.nodes.front().attributes["d"] = Tensor({300}, ones);
  network.graph.weights["large"] = Tensor({400}, twos);
  onnx::save(network, folder / "m.onnx", 2000);
  EXPECT_EQ(folder.read("m.onnx.data"), bytesOf(ones) + std::string(4096 - 1200, '\0') + bytesOf(twos));
  const Network loaded = Network::load(folder / "m.onnx");
  EXPECT_EQ(valuesOf<float>(loaded.graph.weights.at("large")), twos);
  EXPECT_EQ(valuesOf<float>(loaded.graph.weights.at("w")), (std::vector<float>{1, 2}));
}

}  // namespace
}  // namespace tenon::test
