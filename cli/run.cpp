// `tenon run`: runs a model on tensors from files, and writes its outputs to files.
#include "commands.h"
#include "support/error.h"

namespace tenon::cli {
namespace {

void saveOutputs(const Engine& engine, const Tensors& outputs, const std::filesystem::path& folder,
                 std::string_view extension) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
  for (size_t index = 0; index < engine.outputs().size(); ++index) {
    const std::string& name = engine.outputs()[index].name;
    const Tensor& tensor = outputs.at(name);
    const std::filesystem::path path = folder / fmt::format("output_{}.{}", index, extension);
    tensor.save(path, name);
    fmt::print("{}: '{}' {} {}\n", path.string(), name, nameOf(tensor.type()), toString(tensor.shape()));
  }
}

}  // namespace

void RunCommand::execute(const ModelOptions& options) const {
  const Model model(options);
  std::vector<Tensors> inputs;
  for (const DataSet& dataSet : dataSets) model.expectAllInputs(inputs.emplace_back(model.loadInputs(dataSet.inputs)));

  const Engine engine = model.engine(shapesOf(inputs.front()));
  Context context = engine.createContext();
  for (size_t index = 0; index < dataSets.size(); ++index) {
    saveOutputs(engine, context.run(inputs[index]), dataSets[index].outputFolder, outputFormat);
  }
}

}  // namespace tenon::cli
