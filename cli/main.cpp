// The flags of the `tenon` program, and its exit status. Only this file sees CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "commands.h"
#include "console.h"
#include "support/error.h"
#include "syntax.h"

namespace tenon::cli {
namespace {

#ifdef TENON_WITH_CUDA
constexpr const char* version = "tenon " TENON_VERSION;
#else
constexpr const char* version = "tenon " TENON_VERSION " (CPU only)";
#endif

constexpr int failureStatus = 1;
constexpr int usageStatus = 2;

constexpr const char* buildGroup = "Building from ONNX";
constexpr const char* runtimeGroup = "Running";
constexpr const char* timingCacheFlag = "--timingCacheFile";

void setPrecision(ModelOptions& options, Precision precision) {
  if (options.config.precision != Precision::Float32) throw UsageError("give only one of --fp16 and --bf16");
  options.config.precision = precision;
}

Profile& profileOf(ModelOptions& options) {
  options.config.profiles.resize(1);
  return options.config.profiles[0];
}

struct Flag {
  const char* name;
  /// Null for a flag that takes none.
  const char* valueName;
  const char* help;
  std::function<void(const std::string& value)> apply;
};

void addFlags(CLI::App& command, const char* group, const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    const auto apply = [flag](const std::string& value) {
      try {
        flag.apply(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", flag.name, error.what()));
      }
    };
    CLI::Option* option =
        flag.valueName == nullptr
            ? command.add_flag_callback(flag.name, std::bind_front(apply, ""), flag.help)->disable_flag_override()
            : command.add_option_function<std::string>(flag.name, apply, flag.help)->type_name(flag.valueName);
    option->group(group);
  }
}

using Value = const std::string&;

void addBuildFlags(CLI::App& command, ModelOptions& options) {
  addFlags(
      command, buildGroup,
      {
          {"--fp16", nullptr, "Run matrix products, convolutions and attention in FP16",
           [&](Value) { setPrecision(options, Precision::Float16); }},
          {"--bf16", nullptr, "The same in BF16", [&](Value) { setPrecision(options, Precision::BFloat16); }},
          {"--noTF32", nullptr, "Keep every bit of FP32 operands on a GPU",
           [&](Value) { options.config.tf32 = false; }},
          {"--builderOptimizationLevel", "0..5", "How many kernels to time for each layer; 0 times none (default: 3)",
           [&](Value value) { options.config.optimizationLevel = parseNumber(value, 0, 5); }},
          {timingCacheFlag, "FILE", "Kernel timings to reuse and update",
           [&](Value value) { options.runtime.timingCacheFile = value; }},
      });
}

void addProfileFlags(CLI::App& command, ModelOptions& options) {
  addFlags(command, buildGroup,
           {
               {"--minShapes", "SHAPES", "The smallest inputs, as name:1x3x224x224,name2:... (default: no limit)",
                [&](Value value) { profileOf(options).min = parseShapes(value); }},
               {"--optShapes", "SHAPES", "The inputs to tune for",
                [&](Value value) { profileOf(options).opt = parseShapes(value); }},
               {"--maxShapes", "SHAPES", "The largest inputs (default: no limit)",
                [&](Value value) { profileOf(options).max = parseShapes(value); }},
           });
}

void addRuntimeFlags(CLI::App& command, ModelOptions& options) {
  addFlags(command, runtimeGroup,
           {
               {"--device", "DEVICE", "cpu, cuda or a GPU's number (default: the GPU if there is one)",
                [&](Value value) { options.runtime.device = parseDevice(value); }},
               {"--cpuThreads", "N", "Threads of the CPU back end (default: 0, for every core)",
                [&](Value value) { options.runtime.cpuThreads = parseNumber(value, 0, 4096); }},
               {"--noCudaGraph", nullptr, "Launch kernels one by one, and not as a CUDA graph",
                [&](Value) { options.runtime.cudaGraphs = false; }},
               {"--noDependentLaunch", nullptr, "Start each GPU kernel only after the last has finished",
                [&](Value) { options.runtime.dependentLaunch = false; }},
               {"--verbose", nullptr, "Log in detail", [&](Value) { options.verbose = true; }},
           });
}

void addShapesFlag(CLI::App& command, Shapes& shapes) {
  addFlags(command, "Options",
           {{"--shapes", "SHAPES", "Input shapes, as name:1x3x224x224,name2:... (default: those tuned for)",
             [&](Value value) { shapes = parseShapes(value); }}});
}

void refuseBuildFlags(const CLI::App& command, const std::string& engine) {
  for (const CLI::Option* option : command.parse_order()) {
    const bool guidesRetuning = command.get_name() == "build" && option->get_name() == timingCacheFlag;
    if (option->get_group() == buildGroup && !guidesRetuning) {
      throw UsageError(fmt::format("{} applies to an ONNX model, but '{}' is an engine, whose settings are fixed",
                                   option->get_name(), engine));
    }
  }
}

/// Pairs each run of --inputs files with the --outputDir of the same rank.
std::vector<RunCommand::DataSet> dataSetsOf(const CLI::App& command) {
  const CLI::Option* inputs = command.get_option("--inputs");
  const CLI::Option* folders = command.get_option("--outputDir");
  std::vector<std::vector<std::string>> groups;
  auto file = inputs->results().begin();
  bool groupEnded = true;
  for (const CLI::Option* option : command.parse_order()) {
    if (option == folders && folders->count() > 1) groupEnded = true;
    if (option != inputs) continue;
    if (std::exchange(groupEnded, false)) groups.emplace_back();
    groups.back().push_back(*file++);
  }
  if (groups.empty()) groups.resize(folders->count());
  if (groups.size() != folders->count()) throw UsageError("give one --outputDir after each list of --inputs");

  std::vector<RunCommand::DataSet> dataSets;
  for (const std::string& folder : folders->results()) dataSets.push_back({groups[dataSets.size()], folder});
  return dataSets;
}

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", version);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(36);
    addBuild();
    addRun();
    addBench();
    addInspect();
    addVisualBuild();
    addEmbed();
  }

  void execute(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::Success& helpOrVersion) {
      app_.exit(helpOrVersion);
      return;
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    if (app_.get_subcommands().empty())
      throw UsageError("give a command: build, run, bench, inspect, visual-build or embed");
    const CLI::App& command = *app_.get_subcommands().front();
    if (Engine::isEngineFile(options_.path)) refuseBuildFlags(command, options_.path);
    logToStandardError(options_.verbose);
    options_.runtime.progress = progressBar();
    actions_.at (&command)();
  }

 private:
  template <typename Command>
  CLI::App& addCommand(const char* name, const char* help, const Command& arguments) {
    CLI::App& command = *app_.add_subcommand(name, help);
    actions_[&command] = [this, &arguments] { arguments.execute(options_); };
    return command;
  }

  template <typename Command>
  CLI::App& addModelCommand(const char* name, const char* help, const Command& arguments) {
    CLI::App& command = addCommand(name, help, arguments);
    command.add_option("MODEL", options_.path, "An ONNX file or an engine")->required()->type_name("");
    addBuildFlags(command, options_);
    addProfileFlags(command, options_);
    addRuntimeFlags(command, options_);
    return command;
  }

  void addBuild() {
    CLI::App& command =
        addModelCommand("build", "Compile an ONNX model into an engine, or tune an engine again", build_);
    command.add_option("-o,--saveEngine", build_.output, "The engine to write")->required()->type_name("FILE");
  }

  void addRun() {
    CLI::App& command = addModelCommand("run", "Run on tensors from files, and write the outputs", run_);
    command.add_option("--inputs")
        ->description(".npy or TensorProto files, in the order of the inputs or as name:FILE")
        ->type_name("FILE")
        ->allow_extra_args()
        ->take_all();
    command.add_option("--outputDir")
        ->description("Where output_N.npy goes. Repeat both flags for more data sets")
        ->type_name("DIR")
        ->take_all()
        ->required();
    command.add_option("--outputFormat", run_.outputFormat, "NumPy or TensorProto (default: npy)")
        ->type_name("npy|pb")
        ->check(CLI::IsMember({"npy", "pb"}).description(""));
    command.callback([this, &command] { run_.dataSets = dataSetsOf(command); });
  }

  void addBench() {
    CLI::App& command = addModelCommand("bench", "Measure latency and throughput", bench_);
    addShapesFlag(command, bench_.shapes);
    addFlags(command, "Options",
             {
                 {"--loadInputs", "FILES", ".npy or TensorProto files, as name:FILE,... (default: generated)",
                  [&](Value value) { bench_.inputs = splitList(value); }},
                 {"--iterations", "N", "Time at least this many runs (default: 10)",
                  [&](Value value) { bench_.iterations = parseNumber(value, 1, INT32_MAX); }},
                 {"--duration", "SECONDS", "Time for at least this long (default: 3)",
                  [&](Value value) { bench_.seconds = parseNumber(value, 0.0, 1e6); }},
                 {"--warmUp", "MS", "Run untimed for at least this long first (default: 200)",
                  [&](Value value) { bench_.warmUpMilliseconds = parseNumber(value, 0.0, 1e9); }},
                 {"--dumpProfile", nullptr, "Show each kernel's time, ONNX nodes and share of the hardware's peak",
                  [&](Value) { bench_.dumpProfile = true; }},
             });
  }

  void addInspect() {
    CLI::App& command = addModelCommand("inspect", "Show inputs, outputs, profiles, memory and kernels", inspect_);
    addShapesFlag(command, inspect_.shapes);
    command.add_flag("--json", inspect_.json, "Print JSON");
  }

  void addVisualBuild() {
    VisualBuildCommand& build = visualBuild_;
    CLI::App& command =
        addCommand("visual-build", "Compile a visual encoder's ONNX folder into an engine folder", build);
    command.add_option("--onnxDir", build.onnxFolder, "Holds model.onnx and config.json")->required()->type_name("DIR");
    command.add_option("--engineDir", build.engineFolder, "The folder to write")->required()->type_name("DIR");
    const auto count = [](Value value) { return parseNumber(value, INT32_MIN, INT32_MAX); };
    addFlags(command, "Options",
             {
                 {"--minImageTokens", "N", "The fewest tokens of an image (default: 4)",
                  [&, count](Value value) { build.minImageTokens = count(value); }},
                 {"--maxImageTokens", "N", "The most tokens of a run (default: 1024)",
                  [&, count](Value value) { build.maxImageTokens = count(value); }},
                 {"--maxImageTokensPerImage", "N", "The most tokens of an image (default: 512)",
                  [&, count](Value value) { build.maxImageTokensPerImage = count(value); }},
                 {"--profilingDetailed,--profiling-detailed", nullptr, "Log each kernel and its ONNX nodes",
                  [&](Value) { build.profilingDetailed = true; }},
                 {"--debug", nullptr, "The same as --verbose", [&](Value) { options_.verbose = true; }},
             });
    addBuildFlags(command, options_);
    addRuntimeFlags(command, options_);
  }

  void addEmbed() {
    CLI::App& command = addCommand("embed", "Turn images into embeddings, with an engine folder", embed_);
    command.add_option("IMAGE", embed_.images, "JPEG, PNG or WebP files")->required()->type_name("");
    command.add_option("--engineDir", embed_.engineFolder, "What visual-build wrote")->required()->type_name("DIR");
    command.add_option("-o,--output", embed_.output, "OUT.npy, for [tokens, hidden]. Others go to OUT.<name>.npy")
        ->required()
        ->type_name("FILE");
    addFlags(command, "Options", {{"--maxPixels", "N", "Refuse a larger image (default: 178956970)", [&](Value value) {
                                     embed_.maxPixels = parseNumber<int64_t>(value, 1, INT64_C(1) << 40);
                                   }}});
    command.add_option("--resizeLike", embed_.resizeLike, "Whose rounding to follow (default: torchvision)")
        ->type_name("torchvision|pillow")
        ->check(CLI::IsMember({"torchvision", "pillow"}).description(""));
    command.add_flag("--json", embed_.json, "Print JSON");
    addRuntimeFlags(command, options_);
  }

  CLI::App app_{"Tenon compiles ONNX models and runs them on an NVIDIA GPU or a CPU.", "tenon"};
  std::map<const CLI::App*, std::function<void()>> actions_;
  ModelOptions options_;
  BuildCommand build_;
  RunCommand run_;
  BenchCommand bench_;
  InspectCommand inspect_;
  VisualBuildCommand visualBuild_;
  EmbedCommand embed_;
};

}  // namespace
}  // namespace tenon::cli

int main(int count, char** arguments) {
  using namespace tenon::cli;
  try {
    Program().execute(count, arguments);
    if (std::fflush(stdout) != 0) tenon::fail("cannot write to standard output");
    return 0;
  } catch (const UsageError& error) {
    printMessage("error: ", error.what());
    printMessage("", "See `tenon --help` and `tenon COMMAND --help`.");
    return usageStatus;
  } catch (const std::bad_alloc&) {
    printMessage("error: ", "out of memory");
  } catch (const std::exception& error) {
    printMessage("error: ", error.what());
  }
  return failureStatus;
}
