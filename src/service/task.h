// One request of a job, as the engine's thread sees it. Only that thread touches it once the job is submitted.
#pragma once

#include "engine/request.h"

namespace samovar {

class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // Its callbacks lead here. Call it once.
  virtual Request take_request() = 0;

  // Posts the last delta.
  virtual void end(Outcome outcome) = 0;
};

}  // namespace samovar
