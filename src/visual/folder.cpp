// Updates several files at once. They are written into a draft folder, whose renaming commits them all, and are then
// moved out one by one. The folder itself can't be swapped, since it may hold a language model's files too.
#include "visual/folder.h"

#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace tenon::visual {
namespace {

namespace fs = std::filesystem;

constexpr const char* draftName = ".visual-draft";
constexpr const char* committedName = ".visual-committed";

void finishUpdate(const fs::path& folder) {
  if (!fs::exists(folder / committedName)) return;
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder / committedName), {})) {
    fs::rename(file, folder / file.filename());
  }
  fs::remove(folder / committedName);
}

}  // namespace

fs::path fileIn(const fs::path& folder, std::string_view name) {
  std::error_code unreadable;
  return fs::exists(folder / committedName / name, unreadable) ? folder / committedName / name : folder / name;
}

void prepareFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
  for (const char* name : {engineFile, configFile, processorFile}) static_cast<void>(AtomicFile(folder / name));
}

void updateFolder(const fs::path& folder, const std::function<void(const fs::path&)>& write) {
  const fs::path draft = folder / draftName;
  try {
    finishUpdate(folder);
    fs::remove_all(draft);
    fs::create_directory(draft);
    write(draft);
    fs::rename(draft, folder / committedName);
    finishUpdate(folder);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    fail("cannot update '{}': {}", folder.string(), error.what());
  }
}

}  // namespace tenon::visual
