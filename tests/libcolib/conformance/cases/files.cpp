// Descriptors that are not sockets, and calls that move data between two descriptors.
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <termios.h>

#include "../harness/descriptors.h"

// The near end is the terminal, in raw mode.
inline Pair terminal_pair(cc_t least_bytes = 1, cc_t tenths = 0) {
  const int master = MUST(posix_openpt(O_RDWR | O_NOCTTY));
  MUST(unlockpt(master));
  const int terminal = MUST(open(ptsname(master), O_RDWR | O_NOCTTY));
  termios modes;
  MUST(tcgetattr(terminal, &modes));
  cfmakeraw(&modes);
  modes.c_cc[VMIN] = least_bytes, modes.c_cc[VTIME] = tenths;
  MUST(tcsetattr(terminal, TCSANOW, &modes));
  return {terminal, master};
}

CASE(file_streams_wait_to_read_and_write_everything) {
  std::string data = pattern(300'000);
  for (const Pair p : {pipe_pair(), fifo_pair(), terminal_pair()}) {
    expect_read_waits(p, 5);
    Task writer([&] {
      iovec parts[] = {{&data[0], 100'001}, {&data[100'001], data.size() - 100'001}};
      put(p.far, data);
      EXPECT_EQ(writev(p.far, parts, 2), data.size());
    });
    for (int i = 0; i < 2; ++i) EXPECT_EQ(drain(p.near, data.size()), data);
    Task reader([&] {
      char byte;
      iovec part{&byte, 1};
      EXPECT_EQ(readv(p.near, &part, 1), 1);
    });
    put(p.far, "x");
    reader.join();
    EXPECT_EQ(fcntl(p.near, F_GETFL) & O_NONBLOCK, 0);
    set_nonblocking(p.near, true);
    EXPECT_EQ(get(p.near), error_text(EAGAIN));
  }
}

CASE(file_small_writes_to_a_pipe_stay_whole) {
  const Pair p = pipe_pair();
  std::list<Task> writers;
  for (char letter : {'a', 'b', 'c'})
    writers.emplace_back([&, letter] {
      for (int i = 0; i < 40; ++i) put(p.far, std::string(3000, letter));
    });
  for (int i = 0; i < 120; ++i) {
    const std::string record = drain(p.near, 3000);
    EXPECT_EQ(record, std::string(3000, record[0]));
  }
}

CASE(file_write_ends_when_a_pipe_loses_its_reader) {
  const Pair p = pipe_pair();
  const std::string data = pattern(1 << 20);
  Task writer([&] {
    EXPECT_EQ(write(p.far, data.data(), data.size()), fcntl(p.far, F_GETPIPE_SZ));
    EXPECT_ERRNO(write(p.far, "x", 1), EPIPE);
  });
  poll_one(p.near, POLLIN);
  MUST(close(p.near));
}

CASE(file_terminal_has_a_timeout_of_its_own) {
  EXPECT_EQ(get(terminal_pair(0, 0).near), "");
  Stopwatch clock;
  EXPECT_EQ(get(terminal_pair(0, 1).near), "");
  EXPECT_AT_LEAST(clock.ms(), 100 - kTickMs);
  expect_read_waits(terminal_pair(0, 30));
  const Pair five_at_least = terminal_pair(5, 0);
  put(five_at_least.far, "ab"), nap(10);
  Task reader([&] { EXPECT_EQ(get(five_at_least.near), "abcde"); });
  put(five_at_least.far, "cde");
}

// The eventfd polls as writable, since it could take a smaller value.
CASE(file_eventfd_waits_for_a_value_and_for_room) {
  const int fd = MUST(eventfd(0, 0));
  eventfd_t value = 0;
  Task reader([&] { EXPECT_EQ(eventfd_read(fd, &value), 0); });
  MUST(eventfd_write(fd, 3));
  reader.join();
  EXPECT_EQ(value, 3);
  MUST(eventfd_write(fd, UINT64_MAX - 3));
  Task writer([&] { EXPECT_EQ(eventfd_write(fd, 9), 0); });
  MUST(eventfd_read(fd, &value));
  EXPECT_EQ(get(fd, 4), error_text(EINVAL));
}

CASE(file_timerfd_and_inotify_wait) {
  const int timer = MUST(timerfd_create(CLOCK_MONOTONIC, 0)), watcher = MUST(inotify_init());
  MUST(inotify_add_watch(watcher, ".", IN_CREATE));
  Task ticks([&] { EXPECT_EQ(get(timer).size(), 8); });
  Task changes([&] { EXPECT_AT_LEAST(get(watcher).size(), sizeof(inotify_event)); });
  const itimerspec soon{{}, {0, 1'000'000}};
  MUST(timerfd_settime(timer, 0, &soon, nullptr));
  temp_file("");
}

CASE(file_that_is_always_ready_is_read_whole) {
  const std::string data = pattern(4 << 20);
  for (int fd :
       {temp_file(data), MUST(open("/dev/zero", O_RDONLY)), MUST(open("/dev/urandom", O_RDONLY))})
    EXPECT_EQ(get(fd, data.size()).size(), data.size());
}

CASE(sendfile_sends_all_and_moves_the_right_offset) {
  const Pair p = tcp_pair();
  const std::string data = pattern(8 << 20);
  const int file = temp_file(data);
  Task sender([&] {
    off_t offset = 5;
    EXPECT_EQ(sendfile(p.near, file, &offset, 10), 10);
    EXPECT_EQ(offset, 15);
    EXPECT_EQ(sendfile(p.near, file, nullptr, data.size() + 1), data.size());
    EXPECT_EQ(sendfile(p.near, file, nullptr, 1), 0);
  });
  EXPECT_EQ(drain(p.far, 10), data.substr(5, 10));
  EXPECT_EQ(drain(p.far, data.size()), data);
}

CASE(sendfile_times_out_or_does_not_wait) {
  const Pair p = unix_pair();
  const int file = temp_file("data");
  fill(p.near);
  set_timeout(p.near, SO_SNDTIMEO, 30);
  EXPECT_ERRNO(sendfile(p.near, file, nullptr, 4), EAGAIN);
  set_timeout(p.near, SO_SNDTIMEO, 0), set_nonblocking(p.near, true);
  EXPECT_ERRNO(sendfile(p.near, file, nullptr, 4), EAGAIN);
}

// A proxy, which has to wait at each socket in turn.
CASE(splice_from_socket_to_socket) {
  const Pair in = tcp_pair(), out = unix_pair(), buffer = pipe_pair();
  const std::string data = pattern(2 << 20);
  Task proxy([&] {
    while (const int taken = MUST(splice(in.near, nullptr, buffer.far, nullptr, 1 << 20, 0)))
      EXPECT_EQ(splice(buffer.near, nullptr, out.near, nullptr, 1 << 20, 0), taken);
  });
  Task writer([&] { put(in.far, data), close(in.far); });
  nap(20);
  EXPECT_EQ(drain(out.far, data.size()), data);
}

CASE(splice_and_tee_between_pipes) {
  const Pair in = pipe_pair(), out = pipe_pair();
  EXPECT_ERRNO(splice(in.near, nullptr, out.far, nullptr, 9, SPLICE_F_NONBLOCK), EAGAIN);
  EXPECT_ERRNO(splice(in.near, nullptr, tcp_pair().near, nullptr, 9, SPLICE_F_NONBLOCK), EAGAIN);
  Task copier([&] {
    EXPECT_EQ(tee(in.near, out.far, 9, 0), 2);
    EXPECT_EQ(splice(in.near, nullptr, out.far, nullptr, 9, 0), 2);
  });
  put(in.far, "ab");
  EXPECT_EQ(drain(out.near, 4), "abab");
  copier.join();
  expect_read_waits(in);
}

// The socket has room for these, although it no longer polls as writable.
CASE(sendfile_and_splice_wait_for_nothing_that_they_do_not_need) {
  const Pair p = unix_pair(), other = tcp_pair();
  const int file = temp_file(pattern(100'000));
  off_t start = 0;
  EXPECT_EQ(sendfile(p.near, file, nullptr, 1 << 20), 100'000);
  EXPECT_EQ(sendfile(p.near, file, &start, 10), 10);
  EXPECT_ERRNO(splice(other.near, nullptr, p.far, nullptr, 9, 0), EINVAL);
  EXPECT_ERRNO(splice(pipe_pair().near, nullptr, 999, nullptr, 9, 0), EBADF);
}

CASE(file_number_names_each_kind_in_turn) {
  const int fd = temp_file("file");
  EXPECT_EQ(get(fd), "file");
  for (const Pair p : {socket_pair(), pipe_pair(), fifo_pair(), tcp_pair(), terminal_pair()}) {
    MUST(dup2(p.near, fd));
    expect_read_waits({fd, p.far});
  }
}

CASE(splice_into_a_full_pipe_waits_for_that_first) {
  const Pair idle = tcp_pair(), full = pipe_pair();
  fill(full.far);
  Task proxy([&] { EXPECT_ERRNO(splice(idle.near, nullptr, full.far, nullptr, 9, 0), EPIPE); });
  MUST(close(full.near));
}
