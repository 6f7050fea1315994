// Runs each case in a process of its own. The cases are included ahead of this file.
//
// A CASE is plain blocking code that starts concurrent Tasks. In `threads` mode the kernel decides
// what is right. In `coroutines` mode every task is a hooked coroutine on one thread, and has to
// see the same. With -DTHREADS_ONLY the library is left out, so that not even its pass-through
// hooks stand between a case and the kernel.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "harness/descriptors.h"

constexpr int kWatchdogMs = 4000;  // A case still running by then has hung.

[[noreturn]] void run_in_child(const Case& test, const std::string& directory) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGPIPE, SIG_IGN);
  MUST(setpgid(0, 0));
  MUST(chdir(directory.c_str()));
  if (test.library_api || !coroutine_mode) {
    test.body();
  } else {
#ifndef THREADS_ONLY
    Task root(test.body);
    run_loop_until([&] { return root.done(); });
#endif
  }
  verdict->finished = true;
  _exit(0);
}

// Runs one case in its own process and directory; returns why it failed, or "".
std::string run_case(const Case& test) {
  std::string directory = std::filesystem::temp_directory_path() / "conformanceXXXXXX";
  if (!mkdtemp(directory.data())) return "cannot create a directory: " + error_text(errno);
  new (verdict) Verdict{};
  const pid_t child = fork();
  if (child == 0) run_in_child(test, directory);
  if (child < 0) return rmdir(directory.c_str()), "cannot fork";

  // The child is reaped last, so its group id stays ours while we end what it left behind.
  siginfo_t end{};
  for (Stopwatch clock; !end.si_pid && clock.ms() < kWatchdogMs; usleep(2000))
    waitid(P_PID, child, &end, WEXITED | WNOHANG | WNOWAIT);
  kill(-child, SIGKILL);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  std::filesystem::remove_all(directory);

  if (verdict->failed) return verdict->message;
  if (!end.si_pid) return "expected completion, seen a hang";
  if (end.si_code != CLD_EXITED)
    return std::string("expected completion, seen a crash: ") + strsignal(end.si_status);
  return verdict->finished ? "" : "expected completion, seen exit " + show(end.si_status);
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "", filter = argc > 2 ? argv[2] : "";
#ifndef THREADS_ONLY
  coroutine_mode = mode == "coroutines";
#endif
  if (mode != "threads" && !coroutine_mode) {
    fprintf(stderr,
            "usage: %s threads|coroutines [name-filter]\n"
            "(a THREADS_ONLY build has no coroutines mode)\n",
            argv[0]);
    return 2;
  }
  verdict = static_cast<Verdict*>(
      mmap(nullptr, sizeof(Verdict), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int passed = 0, failed = 0;
  for (const Case& test : all_cases) {
    if (test.library_api && !coroutine_mode) continue;
    if (test.name.find(filter) == std::string::npos) continue;
    const Stopwatch clock;
    const std::string problem = run_case(test);
    ++(problem.empty() ? passed : failed);
    printf("%s %-52s %5ld ms  %s\n", problem.empty() ? "PASS" : "FAIL", test.name.c_str(),
           clock.ms(), problem.c_str());
    fflush(stdout);
  }
  printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 || passed == 0;  // A filter that matches nothing is an error too.
}
