// Lays each image out, and fills runs with them in order.
#include "visual/request.h"

#include "visual/image/source.h"

namespace tenon::visual {

Request::Request(const std::vector<ImageSource>& sources, const Family& family, int64_t rowsPerUnit, int64_t maxPixels,
                 ThreadPool& pool)
    : sources(sources), layouts(sources.size()) {
  pool.forEach(std::ssize(sources), [&](int64_t image, int) {
    about(image, [&] { layouts[image] = family.layOut(measure(sources[image], maxPixels)); });
  });
  for (const Layout& layout : layouts) {
    if (batches.empty() || batches.back().extent.units + layout.units > family.limits().most) {
      batches.push_back({images.size(), units});
    }
    firstUnits.push_back(batches.back().extent.units);
    batches.back().extent += layout;
    units += layout.units;

    ImageInfo info{layout.original, layout.resized, {1, layout.rows, layout.columns}, tokens};
    for (const Rows& rows : family.arrange(layout, rowsPerUnit)) info.tokens += rows.count;
    tokens += info.tokens;
    images.push_back(info);
  }
}

void Request::about(size_t image, const std::function<void()>& body) const {
  const auto* path = std::get_if<std::filesystem::path>(&sources[image]);
  withContext(path != nullptr ? fmt::format("image '{}'", path->string()) : fmt::format("image {}", image), body);
}

}  // namespace tenon::visual
