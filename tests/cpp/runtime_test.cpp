#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "runtime/chunks.h"
#include "runtime/interruption.h"
#include "runtime/pool.h"
#include "support/disk_cache.h"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

graph::Graph with_in_degrees(const std::vector<int32_t>& degrees) {
  std::vector<int32_t> destinations;
  for (int32_t vertex = 0; vertex < std::ssize(degrees); ++vertex)
    destinations.insert(destinations.end(), degrees[vertex], vertex);
  const std::span<const int32_t> ids(destinations);
  return {ids, ids, std::ssize(degrees), std::ssize(degrees), 1};
}

TEST(Chunks, CoverEachVertexOnceAndBalanceEdges) {
  std::vector<int32_t> degrees(1000, 1);
  std::fill_n(degrees.begin(), 100, 100);
  degrees[500] = degrees[999] = 50'000;
  const graph::Graph graph = with_in_degrees(degrees);
  const graph::Adjacency& adjacency = graph.grouped_by(graph::Side::Destination, 1);
  const runtime::Chunks chunks = runtime::cut_by_edges(adjacency, 64, 4);

  EXPECT_EQ(chunks.hubs, (std::vector<int64_t>{500, 999}));
  std::vector<int> visits(degrees.size());
  for (const int64_t hub : chunks.hubs) ++visits[hub];
  for (const auto [begin, end] : chunks.ranges) {
    for (int64_t vertex = begin; vertex < end; ++vertex) ++visits[vertex];
    EXPECT_LE(adjacency.offsets[end] - adjacency.offsets[begin], graph.num_edges() / 32);
  }
  EXPECT_EQ(visits, std::vector<int>(degrees.size(), 1));
}

TEST(Chunks, OneThreadFormsNoTeam) {
  const graph::Graph graph = with_in_degrees({50'000, 1});
  const runtime::Chunks chunks = runtime::cut_by_edges(graph.grouped_by(graph::Side::Destination, 1), 1, 1);
  EXPECT_TRUE(chunks.hubs.empty());
  EXPECT_EQ(chunks.ranges, (std::vector<runtime::Range>{{0, 2}}));
}

TEST(Chunks, ABlockIsBoundedInPointsAndInEdgesOrIsOnePoint) {
  const graph::Graph graph = with_in_degrees({2, 2, 1, 9, 0, 0, 0, 0, 0, 0});
  const graph::Adjacency& adjacency = graph.grouped_by(graph::Side::Destination, 1);
  std::vector<int64_t> ends{0};
  while (ends.back() < 10) ends.push_back(runtime::end_of_block({ends.back(), 10}, &adjacency, 4));
  EXPECT_EQ(ends, (std::vector<int64_t>{0, 2, 3, 4, 8, 10}));
  EXPECT_EQ(runtime::end_of_block({1, 10}, nullptr, 4), 5);
}

TEST(Interruption, ReachesAnotherThreadWhileTheCallerOnlyWaits) {
  static std::atomic<int> checks;
  checks = 0;
  runtime::Interruption interruption([] {
    if (++checks == 2) throw std::range_error("stop");
  });
  std::atomic<int> working = 1;
  const std::jthread worker([&] {
    while (!interruption.stops()) std::this_thread::yield();
    --working;
  });
  while (checks == 0) interruption.stops();
  interruption.wait_for(working);
  EXPECT_THROW(interruption.rethrow(), std::range_error);
}

TEST(Pool, ReusesABlockAndHoldsLittleMoreThanWasOnceInUse) {
  constexpr size_t kUnit = runtime::Pool::kLeastBytes;
  runtime::Pool pool;
  const runtime::Pool::Block first = pool.take(kUnit);
  const runtime::Pool::Block second = pool.take(2 * kUnit);
  pool.give_back(first);
  pool.give_back(second);
  const runtime::Pool::Block again = pool.take(kUnit - 1);
  EXPECT_EQ(again.data(), first.data());
  pool.give_back(again);
  for (size_t units = 3; units < 10; ++units) {
    pool.give_back(pool.take(units * kUnit));
    EXPECT_EQ(pool.held_bytes(), units * kUnit);
  }
}

TEST(Pool, KeepsALargeBlockWhenASmallOneIsTakenInBetween) {
  constexpr size_t kUnit = runtime::Pool::kLeastBytes;
  runtime::Pool pool;
  pool.give_back(pool.take(16 * kUnit));
  pool.give_back(pool.take(kUnit));
  EXPECT_EQ(pool.held_bytes(), 17 * kUnit);
}

TEST(Pool, DoesNotRoundUpToHugePages) {
  runtime::Pool pool;
  constexpr size_t kBytes = size_t{5} << 19U;
  pool.give_back(pool.take(kBytes));
  EXPECT_EQ(pool.held_bytes(), kBytes);
}

class DiskCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  fs::path folder = fs::path(testing::TempDir()) / ("vicinal-cache-" + std::to_string(getpid()));
};

TEST_F(DiskCacheTest, ReturnsWhatWasStoredAndIsPrivate) {
  const DiskCache cache(folder);
  const std::string contents("two\nlines\0", 10);
  EXPECT_EQ(cache.load("key"), std::nullopt);
  cache.store("key", contents);
  EXPECT_EQ(cache.load("key"), contents);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
}

TEST_F(DiskCacheTest, MissesAnEntryThatIsDamagedMisnamedOrWritableByOthers) {
  const DiskCache cache(folder);
  for (const char* key : {"short", "empty", "open"}) cache.store(key, "contents");
  fs::copy_file(folder / "open.kernel", folder / "copy.kernel");
  fs::resize_file(folder / "short.kernel", fs::file_size(folder / "short.kernel") - 1);
  fs::resize_file(folder / "empty.kernel", 0);
  fs::permissions(folder / "open.kernel", fs::perms::others_write, fs::perm_options::add);
  for (const char* key : {"short", "empty", "open", "copy"}) EXPECT_EQ(cache.load(key), std::nullopt) << key;
}

TEST_F(DiskCacheTest, MissesWhereNoFolderCanBeMade) {
  std::ofstream(folder) << "a file is in the way";
  const DiskCache cache(folder / "below");
  cache.store("key", "contents");
  EXPECT_EQ(cache.load("key"), std::nullopt);
}

TEST_F(DiskCacheTest, EvictsWhatWasUsedLeastRecentlyAndNothingElse) {
  const DiskCache cache(folder, 2500);
  const std::string contents(1000, 'x');
  for (const std::string key : {"used", "unused"}) {
    cache.store(key, contents);
    fs::last_write_time(folder / (key + ".kernel"), fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  std::ofstream(folder / "notes.txt") << std::string(5000, 'y');
  cache.load("used");
  cache.store("new", contents);
  EXPECT_TRUE(cache.load("used") && cache.load("new"));
  EXPECT_EQ(cache.load("unused"), std::nullopt);
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

}  // namespace
}  // namespace vicinal
