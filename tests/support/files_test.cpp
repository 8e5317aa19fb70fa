// Tests of mapped and atomic files.
#include "support/files.h"

#include <sys/stat.h>

#include "expect_error.h"
#include "scratch_folder.h"

namespace tenon {
namespace {

using test::failsWith;
using test::ScratchFolder;

ptrdiff_t entryCount(const ScratchFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST(MapFile, GivesTheContentEvenIfEmpty) {
  const ScratchFolder folder;
  EXPECT_EQ(mapFile(folder.write("full", "content")).text(), "content");
  EXPECT_EQ(mapFile(folder.write("empty", "")).text(), "");
}

TEST(MapFile, NamesThePathAndTheReason) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "queue").c_str(), 0600), 0);
  EXPECT_TRUE(failsWith([&] { mapFile(folder / "absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(failsWith([&] { mapFile(folder.path()); }, {folder.path().native(), "directory"}));
  EXPECT_TRUE(failsWith([&] { mapFile(folder / "queue"); }, {"queue", "pipe"}));
}

TEST(ReleasePages, ChangesNeitherAMappedFileNorOtherMemory) {
  const ScratchFolder folder;
  const std::string content(1 << 20, 'x');
  const SharedBytes file = mapFile(folder.write("file", content));
  const std::string heap(content.size(), 'x');
  releasePages(file.bytes.data() + 5, 2 * content.size());
  releasePages(heap.data(), heap.size());
  EXPECT_TRUE(file.text() == content);
  EXPECT_TRUE(heap == content);
}

TEST(AtomicFile, ReplacesTheFileOnlyOnCommit) {
  const ScratchFolder folder;
  AtomicFile file(folder.write("file", "old"));
  file.write("new");
  EXPECT_EQ(folder.read("file"), "old");
  file.commit();
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_EQ(entryCount(folder), 1);
}

TEST(AtomicFile, LeavesNothingWithoutACommit) {
  const ScratchFolder folder;
  AtomicFile(folder / "file").write("lost");
  EXPECT_EQ(entryCount(folder), 0);
}

TEST(AtomicFile, WritesThroughASymbolicLink) {
  const ScratchFolder folder;
  std::filesystem::create_symlink(folder.write("file", "old"), folder / "link");
  AtomicFile file(folder / "link");
  file.write("new");
  file.commit();
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "link"));
}

TEST(AtomicFile, RefusesWhatItCannotOrMustNotReplace) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "queue").c_str(), 0600), 0);
  EXPECT_TRUE(failsWith([&] { AtomicFile{folder / "queue"}; }, {"queue", "not a regular file"}));
  EXPECT_TRUE(failsWith([&] { AtomicFile{folder / "absent/file"}; }, {"absent/file", "No such file"}));
  EXPECT_TRUE(failsWith([] { AtomicFile{""}; }, {"no file name"}));
}

}  // namespace
}  // namespace tenon
