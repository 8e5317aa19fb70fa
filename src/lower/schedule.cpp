// A depth-first ordering that keeps its own stack, since a chain of nodes can be deeper than the thread's.
#include "lower/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "lower/scope.h"

namespace tenon::lower {
namespace {

struct Entry {
  enum class State : uint8_t { Unneeded, Needed, Open, Placed };

  const tenon::Node* node;
  State state = State::Unneeded;
  std::vector<Entry*> producers = {};
};

/// The node that defines each name; null for inputs and weights.
using Producers = std::unordered_map<std::string_view, Entry*>;

Producers producersOf(const Graph& graph, std::vector<Entry>& entries) {
  Producers producers;
  for (const auto& [name, weight] : graph.weights) producers.emplace(name, nullptr);
  for (const TensorDeclaration& input : graph.inputs) {
    if (!producers.emplace(input.name, nullptr).second) fail("the input '{}' is defined twice", input.name);
  }
  for (Entry& entry : entries) {
    for (const std::string& name : entry.node->outputs) {
      if (!name.empty() && !producers.emplace(name, &entry).second) {
        fail("{}: its output '{}' is already defined", describe(*entry.node), name);
      }
    }
  }
  return producers;
}

/// Marks and links the entries that the outputs need, and returns the captures.
std::vector<std::string_view> markNeeded(const Graph& graph, Producers producers) {
  std::vector<std::string_view> captures;
  std::vector<Entry*> pending;
  const auto need = [&](std::string_view name) {
    const auto [found, isCapture] = producers.emplace(name, nullptr);
    if (isCapture) captures.push_back(name);
    Entry* producer = found->second;
    if (producer != nullptr && producer->state == Entry::State::Unneeded) {
      producer->state = Entry::State::Needed;
      pending.push_back(producer);
    }
    return producer;
  };

  for (const TensorDeclaration& output : graph.outputs) need(output.name);
  while (!pending.empty()) {
    Entry* entry = pending.back();
    pending.pop_back();
    for (const std::string_view name : namesReadBy(*entry->node)) {
      if (Entry* producer = need(name)) entry->producers.push_back(producer);
    }
  }
  return captures;
}

void place(Entry& root, std::vector<const tenon::Node*>& order) {
  std::vector<Entry*> path{&root};
  while (!path.empty()) {
    Entry& entry = *path.back();
    entry.state = Entry::State::Open;
    if (entry.producers.empty()) {
      entry.state = Entry::State::Placed;
      order.push_back(entry.node);
      path.pop_back();
      continue;
    }
    Entry* producer = entry.producers.back();
    entry.producers.pop_back();
    if (producer->state == Entry::State::Open) fail("{} depends on its own output", describe(*producer->node));
    if (producer->state == Entry::State::Needed) path.push_back(producer);
  }
}

}  // namespace

Schedule scheduleOf(const Graph& graph) {
  std::vector<Entry> entries;
  entries.reserve(graph.nodes.size());
  for (const tenon::Node& node : graph.nodes) entries.push_back({&node});

  Schedule schedule;
  schedule.captures = markNeeded(graph, producersOf(graph, entries));
  for (Entry& entry : entries) {
    if (entry.state == Entry::State::Needed) place(entry, schedule.nodes);
  }
  return schedule;
}

std::vector<const Graph*> subgraphsOf(const tenon::Node& node) {
  std::vector<const Graph*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute);
    if (graph != nullptr && *graph) graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<std::string_view> namesReadBy(const tenon::Node& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  std::erase(names, "");
  for (const Graph* graph : subgraphsOf(node))
    std::ranges::copy(scheduleOf(*graph).captures, std::back_inserter(names));
  return names;
}

}  // namespace tenon::lower
