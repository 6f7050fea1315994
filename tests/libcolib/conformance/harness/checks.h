// Declaring cases, and failing them.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

struct Case {
  std::string name;
  void (*body)();
  bool library_api;
};
inline std::vector<Case> all_cases;
inline bool coroutine_mode = false;

#define DECLARE_CASE(name, library_api)                                                     \
  static void name();                                                                       \
  static const bool name##_added = (all_cases.push_back({#name, name, library_api}), true); \
  static void name()

// Runs in both modes; the body is itself a task.
#define CASE(name) DECLARE_CASE(name, false)
// Runs in coroutines mode only, on the thread's own stack, and drives the loop itself.
#define API_CASE(name) DECLARE_CASE(name, true)

// ---- Checks ----

// Lives in memory shared with the runner, so it survives a crash or a hang.
struct Verdict {
  std::atomic<bool> failed, finished;
  char message[512];
};
inline Verdict* verdict;

[[noreturn]] inline void fail(const char* file, int line, const char* what,
                              const std::string& expected, const std::string& seen) {
  if (verdict->failed.exchange(true))
    for (;;) pause();  // Another thread is already reporting.
  snprintf(verdict->message, sizeof verdict->message, "%s:%d: %s: expected %s, seen %s",
           basename(file), line, what, expected.c_str(), seen.c_str());
  _exit(1);
}

inline std::string error_text(int code) { return std::string("<") + strerror(code) + ">"; }
inline std::string show(long n) { return n == -1 ? "-1 " + error_text(errno) : std::to_string(n); }
inline std::string show(const std::string& s) {
  return s.size() <= 64 ? '"' + s + '"' : std::to_string(s.size()) + " bytes";
}

#define EXPECT_THAT(what, seen, op, expected, wording)                  \
  do {                                                                  \
    const auto seen_ = (seen);                                          \
    const decltype(seen_) expected_ = (expected);                       \
    if (!(seen_ op expected_)) {                                        \
      const std::string text_ = show(seen_);                            \
      fail(__FILE__, __LINE__, what, wording + show(expected_), text_); \
    }                                                                   \
  } while (0)
#define EXPECT_EQ(seen, expected) EXPECT_THAT(#seen, seen, ==, expected, "")
#define EXPECT_AT_LEAST(seen, bound) EXPECT_THAT(#seen, seen, >=, bound, "at least ")
#define EXPECT_BELOW(seen, bound) EXPECT_THAT(#seen, seen, <, bound, "below ")
#define EXPECT_ERRNO(call, code)                                                                   \
  do {                                                                                             \
    const long seen_ = (call);                                                                     \
    if (seen_ != -1 || errno != (code)) fail(__FILE__, __LINE__, #call, "-1 " #code, show(seen_)); \
  } while (0)

// A step that has to succeed; evaluates to its result.
#define MUST(call) must((call), __FILE__, __LINE__, #call)
inline int must(long result, const char* file, int line, const char* what) {
  if (result < 0) fail(file, line, what, "success", show(result));
  return static_cast<int>(result);
}
