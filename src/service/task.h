// One choice or embedding input of a Job, which the engine runs as one Request. Once the job has been submitted, only
// the engine thread touches its tasks.
#pragma once

#include "engine/request.h"

namespace samovar {

class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // Call this once. The request's callbacks refer to this task, which must outlive it.
  virtual Request take_request() = 0;

  // Posts the last delta.
  virtual void end(Outcome outcome) = 0;
};

}  // namespace samovar
