// Each mistake is named, and harms nothing.
#ifndef THREADS_ONLY
#include <sys/wait.h>

#include <climits>

#include "../harness/descriptors.h"
#include "co_comm.h"

// Fails unless `mistake` writes `words` to the standard error.
inline void expect_complaint(const std::string& words, const std::function<void()>& mistake) {
  const int log = temp_file("");
  MUST(dup2(log, STDERR_FILENO));
  mistake();
  MUST(lseek(log, 0, SEEK_SET));
  const std::string said = get(log, 4096);
  if (said.find(words) == std::string::npos) fail(__FILE__, __LINE__, "stderr", words, said);
}

inline void expect_death(int signal, const std::string& words,
                         const std::function<void()>& mistake) {
  expect_complaint(words, [&] {
    const pid_t child = MUST(fork());
    if (child == 0) mistake(), _exit(0);
    int status = 0;
    MUST(waitpid(child, &status, 0));
    EXPECT_EQ(WTERMSIG(status), signal);
  });
}

API_CASE(mistake_with_a_handle) {
  stCoRoutine_t *const released = start_coroutine([] {}), *foreign = nullptr;
  co_release(released);
  stCoRoutine_t* const heir = start_coroutine(co_yield_ct);
  std::thread([&] { foreign = start_coroutine(co_yield_ct); }).join();
  for (const auto use : {co_resume, co_release, co_reset}) {
    expect_complaint("is null", [&] { use(nullptr); });
    expect_complaint("has been released", [&] { use(released); });
    expect_complaint("another thread", [&] { use(foreign); });
    expect_complaint("is a thread", [&] { use(co_self()); });
    EXPECT_EQ(errno, EINVAL);
  }
  EXPECT_EQ(co_has_ended(heir), false);
}

API_CASE(mistake_in_resuming_or_yielding) {
  stCoRoutine_t *const ended = start_coroutine([] {}), *const waiting =
                                                           start_coroutine([] { nap(10); });
  expect_complaint("co_resume: cannot resume a coroutine that has ended",
                   [&] { co_resume(ended); });
  expect_complaint("waits for the event loop", [&] { co_resume(waiting); });
  expect_complaint("already running", [] { start_coroutine([] { co_resume(co_self()); }); });
  expect_complaint("co_yield_ct: the caller is not a coroutine", co_yield_ct);
  run_loop_until([&] { return co_has_ended(waiting); });
}

API_CASE(mistake_in_creating) {
  const auto nothing = [](void*) -> void* { return nullptr; };
  stCoRoutine_t* co = co_self();
  stCoRoutineAttr_t huge, wild, odd;
  huge.stack_size = INT_MAX, wild.share_stack = reinterpret_cast<stShareStack_t*>(&co);
  expect_complaint("handle is null",
                   [&] { EXPECT_EQ(co_create(nullptr, nullptr, nothing, nullptr), EINVAL); });
  expect_complaint("function is null",
                   [&] { EXPECT_EQ(co_create(&co, nullptr, nullptr, nullptr), EINVAL); });
  expect_complaint("stack size",
                   [&] { EXPECT_EQ(co_create(&co, &huge, nothing, nullptr), EINVAL); });
  expect_complaint("share_stack",
                   [&] { EXPECT_EQ(co_create(&co, &wild, nothing, nullptr), EINVAL); });
  EXPECT_EQ(co == nullptr, true);
  expect_complaint("0 stacks", [] { EXPECT_EQ(co_alloc_sharestack(0, 1 << 16) == nullptr, true); });
  odd.stack_size = -1;
  expect_complaint("-1 is taken for 0",
                   [&] { EXPECT_EQ(co_has_ended(start_coroutine([] {}, &odd)), true); });
  odd.stack_size = 1;
  EXPECT_EQ(co_has_ended(start_coroutine([] {}, &odd)), true);
}

API_CASE(mistake_with_a_condition) {
  stCoCond_t* const cond = co_cond_alloc();
  for (const auto use : {co_cond_signal, co_cond_broadcast, co_cond_free})
    expect_complaint("is null", [&] { EXPECT_EQ(use(nullptr), EINVAL); });
  expect_complaint(
      "is null", [] { start_coroutine([] { EXPECT_EQ(co_cond_timedwait(nullptr, 1), EINVAL); }); });
  expect_complaint("not a coroutine", [&] { EXPECT_EQ(co_cond_timedwait(cond, 1), EPERM); });
  stCoRoutine_t* const waiter = start_coroutine([&] { co_cond_timedwait(cond, -1); });
  expect_complaint("coroutines wait on it", [&] { EXPECT_EQ(co_cond_free(cond), EBUSY); });
  expect_complaint("another thread",
                   [&] { std::thread([&] { EXPECT_EQ(co_cond_signal(cond), EPERM); }).join(); });
  co_cond_signal(cond);
  run_loop_until([&] { return co_has_ended(waiter); });
  EXPECT_EQ(co_cond_free(cond), 0);
  stCoCond_t* const heir = co_cond_alloc();
  for (const auto use : {co_cond_signal, co_cond_free})
    expect_complaint("has been freed", [&] { EXPECT_EQ(use(cond), EINVAL); });
  EXPECT_EQ(co_cond_free(heir), 0);
}

API_CASE(mistake_with_the_loop) {
  stCoEpoll_t* const loop = co_get_epoll_ct();
  expect_complaint("loop is null", [] { co_eventloop(nullptr, nullptr, nullptr); });
  expect_complaint("loop is null", [] { EXPECT_ERRNO(co_poll(nullptr, nullptr, 0, 1), EINVAL); });
  expect_complaint("array is null", [&] { EXPECT_ERRNO(co_poll(loop, nullptr, 1, 1), EFAULT); });
  expect_complaint("another thread's",
                   [&] { std::thread(co_eventloop, loop, nullptr, nullptr).join(); });
  expect_complaint("do not nest",
                   [&] { start_coroutine([&] { co_eventloop(loop, nullptr, nullptr); }); });
  run_loop_for(1);
  closefrom(3);
  expect_complaint("has closed the loop's", [&] { co_eventloop(loop, nullptr, nullptr); });
}

API_CASE(mistake_with_the_rest) {
  const char* names[] = {"A"};
  expect_complaint("is not locked", [] { clsCoMutex().CoUnLock(); });
  expect_complaint("pthread_key_create",
                   [] { start_coroutine([] { EXPECT_EQ(co_setspecific(5000, ""), EINVAL); }); });
  expect_complaint("list is null", [] { co_set_env_list(nullptr, 1); });
  expect_complaint("a list already", [&] { co_set_env_list(names, 1), co_set_env_list(names, 1); });
}

API_CASE(mistake_that_ends_the_process) {
  expect_death(SIGABRT, "function: it was left by an exception",
               [] { start_coroutine([] { throw 1; }); });
  expect_death(SIGABRT, "deadlock", [] {
    clsCoMutex mutex;
    mutex.CoLock(), mutex.CoLock();
  });
  static std::function<int(int)> descend = [](int depth) {
    return opaque(1) ? descend(depth + 1) + depth : 0;
  };
  expect_death(SIGABRT, "stack overflow", [] { start_coroutine([] { descend(0); }); });
}

API_CASE(running_out_is_an_error) {
  const Pair p = pipe_pair();
  rlimit limit{3, 1024};
  const int log = temp_file("");
  MUST(dup2(log, STDERR_FILENO));
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  EXPECT_EQ(co_has_ended(start_coroutine([&] { EXPECT_EQ(get(p.near), error_text(EMFILE)); })),
            true);
  limit.rlim_cur = 1024;
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  expect_complaint("co_create: ", [] {
    const rlimit little{1 << 30, 1 << 30};
    MUST(setrlimit(RLIMIT_AS, &little));
    stCoRoutineAttr_t attr;
    attr.stack_size = 1 << 30;
    stCoRoutine_t* co;
    EXPECT_EQ(co_create(
                  &co, &attr, [](void* arg) { return arg; }, nullptr),
              ENOMEM);
  });
}
#endif
