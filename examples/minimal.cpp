// The shortest complete program: minimal MODEL.onnx INPUT.npy OUTPUT.npy
#include <tenon/tenon.h>

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const auto engine = tenon::Engine::build(tenon::Network::load(arguments[1]));
  const auto outputs = engine.run({{engine.inputs()[0].name, tenon::Tensor::load(arguments[2])}});
  outputs.at(engine.outputs()[0].name).save(arguments[3]);
}
