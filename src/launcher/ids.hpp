#pragma once

// The types by which the launcher names hosts and processes, so that neither can be taken for the
// other, for a rank, or for a place in some list.

#include <cstddef>
#include <vector>

namespace platoon::launcher {

// A host's place in its HostSet. It stays the same while other hosts come and go.
enum class HostId : int {};

// A process's place in the Roster of one attempt. It is also the number that its agent knows it by.
enum class ProcessId : int {};

// What a process does in its job. The controller is the user's own program of that name.
enum class Role { worker, controller };

constexpr const char* name_of(Role role) { return role == Role::worker ? "worker" : "controller"; }
constexpr int number_of(HostId id) { return static_cast<int>(id); }
constexpr int number_of(ProcessId id) { return static_cast<int>(id); }

// A vector that only an `Id` can index.
template <class Id, class T>
class IdVector : public std::vector<T> {
 public:
  using std::vector<T>::vector;

  T& operator[](Id id) { return this->at(number_of(id)); }
  const T& operator[](Id id) const { return this->at(number_of(id)); }

  // The id that the next element will have.
  Id next_id() const { return static_cast<Id>(this->size()); }

  std::vector<Id> ids() const {
    std::vector<Id> all(this->size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Id>(i);
    return all;
  }
};

}  // namespace platoon::launcher
