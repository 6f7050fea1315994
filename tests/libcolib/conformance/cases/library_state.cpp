// The rest of the interface: what each coroutine has for itself, locks, closures and defaults.
#ifndef THREADS_ONLY
#include <netdb.h>

#include "../../../support/slow_resolver.h"
#include "../harness/descriptors.h"
#include "co_closure.h"
#include "co_comm.h"
#include "co_routine_inner.h"

int co_accept(int, sockaddr*, socklen_t*);

API_CASE(api_hooks_are_on_for_one_coroutine) {
  co_enable_hook_sys();
  EXPECT_EQ(co_is_enable_sys_hook(), false);
  stCoRoutine_t *const thread = co_self(), *inner;
  EXPECT_EQ(thread != nullptr && thread == GetCurrThreadCo(), true);
  const auto check_off = [](void*) -> void* {
    EXPECT_EQ(co_is_enable_sys_hook(), false);
    return nullptr;
  };
  for (int twice = 0; twice < 2; ++twice)
    co_release(start_coroutine([&] {
      co_create(&inner, nullptr, check_off, nullptr), co_resume(inner), co_free(inner);
      EXPECT_EQ(co_is_enable_sys_hook() && co_self() != thread, true);
    }));
}

API_CASE(api_resume_and_yield_keep_errno_and_exceptions_apart) {
  const auto rethrown = [] {
    try {
      throw;
    } catch (int id) {
      return id;
    }
  };
  try {
    throw 1;
  } catch (int) {
    errno = EDOM;
    stCoRoutine_t* const co = start_coroutine([&] {
      EXPECT_EQ(std::current_exception() == nullptr, true);
      try {
        throw 2;
      } catch (int) {
        errno = ERANGE, co_yield (co_self());
        EXPECT_EQ(errno, ERANGE);
        EXPECT_EQ(rethrown(), 2);
      }
    });
    EXPECT_EQ(errno, EDOM);
    EXPECT_EQ(rethrown(), 1);
    co_resume(co);
    EXPECT_EQ(co_has_ended(co), true);
  }
}

API_CASE(api_coroutine_waits_in_a_destructor_while_it_unwinds) {
  struct Napper {
    ~Napper() {
      nap(5);
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    }
  };
  stCoRoutine_t* const co = start_coroutine([] {
    try {
      Napper napper;
      throw 1;
    } catch (int) {
    }
  });
  EXPECT_EQ(std::uncaught_exceptions(), 0);
  run_loop_until([&] { return co_has_ended(co); });
}

API_CASE(api_listed_variables_are_per_coroutine) {
  const char* names[] = {"USER_ID", "", nullptr, "A", "USER_ID"};
  setenv("USER_ID", "process", 1);
  co_set_env_list(names, 5);
  int finished = 0;
  for (const std::string own : {"one", "two"})
    start_coroutine([&, own] {
      EXPECT_EQ(getenv("USER_ID") == nullptr, true);
      MUST(setenv("USER_ID", own.c_str(), 0)), MUST(setenv("USER_ID", "ignored", 0));
      MUST(setenv("UNLISTED", own.c_str(), 1));
      nap(2);
      EXPECT_EQ(std::string(getenv("USER_ID")), own);
      MUST(unsetenv("USER_ID"));
      EXPECT_EQ(getenv("USER_ID") == nullptr, true);
      ++finished;
    });
  run_loop_until([&] { return finished == 2; });
  EXPECT_EQ(std::string(getenv("USER_ID")) + getenv("UNLISTED"), "processtwo");
}

API_CASE(api_gethostbyname_has_an_answer_per_coroutine) {
  use_slow_resolver();
  answer_slow_lookups(1);
  int answered = 0, finished = 0;
  for (const std::string name : {"slow.test", "localhost"})
    start_coroutine([&, name] {
      const hostent* const host = gethostbyname(name.c_str());
      for (++answered; answered < 2;) nap(1);
      EXPECT_EQ(std::string(host->h_name), name);
      ++finished;
    });
  run_loop_until([&] { return finished == 2; });
}

API_CASE(api_mutex_is_handed_on_in_order) {
  static_assert(sizeof(clsCoMutex) == 16 && sizeof(stCoRoutineAttr_t) == 12, "libco's layouts");
  clsCoMutex mutex;
  std::string steps;
  for (char name : {'a', 'b', 'c'})
    start_coroutine([&, name] {
      clsSmartLock lock(&mutex);
      steps += name, nap(2), steps += name;
    });
  run_loop_until([&] { return steps.size() == 6; });
  EXPECT_EQ(steps, "aabbcc");
}

API_CASE(api_closures_copy_and_refer) {
  int total = 0, step = 2, a = 1, b = 1, c = 1, d = 1, e = 1;
  co_ref(shared, total);
  co_func(Add, shared, step, a, b, c, d, e) { shared.total += step + a + b + c + d + e; }
  co_func_end;
  co_func(Nothing) { errno = EDOM; }
  co_func_end;
  stCoClosure_t* const add = new Add(shared, step, a, b, c, d, e);
  step = 100;
  add->exec(), Nothing().exec();
  EXPECT_EQ(errno, EDOM);
  delete add;
  EXPECT_EQ(total, 7);
  int& alias = total;
  co_func(Clear, alias) { alias = 0; }
  co_func_end;
  Clear clear(alias);
  clear.exec();
  EXPECT_EQ(total, 0);
}

API_CASE(api_default_socket_timeout_gives_way_to_a_sockets_own) {
  const int listener = listening_socket();
  const Pair plain = tcp_pair(), patient = tcp_pair(), pipe = pipe_pair();
  set_timeout(patient.near, SO_RCVTIMEO, 100'000);
  fill(plain.near);
  co_set_default_socket_timeout(20);
  int finished = 0;
  for (int fd : {patient.near, pipe.near}) start_coroutine([&, fd] { finished += get(fd) == "x"; });
  start_coroutine([&] { finished += co_accept(listener, nullptr, nullptr) >= 0; });
  start_coroutine([&] {
    EXPECT_EQ(get(plain.near), error_text(EAGAIN));
    while (write(plain.near, pattern(1 << 20).data(), 1 << 20) > 0) continue;
    EXPECT_EQ(errno, EAGAIN);
    put(patient.far, "x"), put(pipe.far, "x"), dial(listener);
    co_set_default_socket_timeout(0);
    expect_read_waits(plain, 60);
    ++finished;
  });
  run_loop_until([&] { return finished == 4; });
}
#endif
