// Each way to receive, and each flag that changes how long it waits.
#include <sys/uio.h>

#include "../harness/descriptors.h"

CASE(receive_waits_in_each_spelling) {
  for (Pair p : {tcp_pair(), unix_pair(), udp_pair()}) {
    Task reader([&] {
      char data[8];
      EXPECT_EQ(read(p.near, data, opaque(8)), 1);
      EXPECT_EQ(recv(p.near, data, opaque(8), 0), 1);
      EXPECT_EQ(recvfrom(p.near, data, opaque(8), 0, nullptr, nullptr), 1);
    });
    for (int i = 0; i < 3; ++i) {
      while (poll_one(p.near, POLLIN, 0)) nap(1);
      nap(2), put(p.far, "x");
    }
  }
}

CASE(receive_from_names_the_sender) {
  Pair p = udp_pair();
  Task reader([&] {
    Address sender, expected = address_of(p.far);
    char data[2];
    EXPECT_EQ(recvfrom(p.near, data, 2, MSG_TRUNC, sender.get(), &sender.size), 5);
    EXPECT_EQ(sender.size, expected.size);
    EXPECT_EQ(memcmp(sender.get(), expected.get(), sender.size), 0);
  });
  put(p.far, "hello");
}

// read() of nothing is no call on the socket at all, so it takes no datagram.
CASE(receive_of_no_bytes) {
  Pair p = udp_pair();
  char byte;
  iovec none{&byte, 0};
  EXPECT_EQ(read(p.near, &byte, 0), 0);
  put(p.far, "x");
  EXPECT_EQ(readv(p.near, &none, 1), 0);
  EXPECT_EQ(get(p.near), "x");
}

CASE(receive_refuses_bad_arguments_at_once) {
  Pair p = tcp_pair();
  char byte;
  std::vector<iovec> too_many(2000, {&byte, 1});
  EXPECT_ERRNO(read(-1, &byte, 1), EBADF);
  EXPECT_ERRNO(readv(p.near, too_many.data(), 2000), EINVAL);
  EXPECT_ERRNO(recvmsg(p.near, reinterpret_cast<msghdr*>(opaque(0)), 0), EFAULT);
  EXPECT_ERRNO(recv(pipe_pair().near, &byte, 1, 0), ENOTSOCK);
  EXPECT_ERRNO(read(pipe_pair().far, &byte, 1), EBADF);
  EXPECT_ERRNO(read(listening_socket(), &byte, 1), ENOTCONN);
  EXPECT_ERRNO(read(MUST(open(".", O_RDONLY)), &byte, 1), EISDIR);
  put(p.far, "x");
  EXPECT_ERRNO(read(p.near, reinterpret_cast<void*>(opaque(8)), 1), EFAULT);
}

CASE(receive_leaves_errno_alone_when_it_succeeds) {
  for (Pair p : {tcp_pair(), pipe_pair()}) {
    Task reader([&] {
      errno = EDOM;
      EXPECT_EQ(get(p.near), "x");
      EXPECT_EQ(errno, EDOM);
    });
    put(p.far, "x");
  }
}

CASE(receive_urgent_and_error_queue_never_wait) {
  Pair p = tcp_pair();
  EXPECT_EQ(get(p.near, 1, MSG_OOB), error_text(EINVAL));
  EXPECT_EQ(get(p.near, 1, MSG_ERRQUEUE), error_text(EAGAIN));
}

CASE(receive_waitall_ends_at_eof_and_at_the_timeout) {
  Pair p = tcp_pair();
  set_timeout(p.near, SO_RCVTIMEO, 50);
  put(p.far, "ab");
  EXPECT_EQ(get(p.near, 6, MSG_WAITALL), "ab");
  set_timeout(p.near, SO_RCVTIMEO, 0);
  Task reader([&] { EXPECT_EQ(get(p.near, 6, MSG_WAITALL), "cd"); });
  put(p.far, "cd"), nap(10);
  MUST(close(p.far));
}

CASE(receive_waitall_keeps_a_reset_for_the_next_call) {
  Pair p = tcp_pair();
  Task reader([&] {
    EXPECT_EQ(get(p.near, 6, MSG_WAITALL), "ab");
    EXPECT_EQ(get(p.near), error_text(ECONNRESET));
  });
  put(p.far, "ab"), nap(10);
  reset(p.far);
}

CASE(receive_waitall_takes_one_datagram) {
  for (Pair p : {udp_pair(), socket_pair(SOCK_SEQPACKET)}) {
    put(p.far, "ab"), put(p.far, "cd");
    EXPECT_EQ(get(p.near, 6, MSG_WAITALL), "ab");
  }
}

// The socket is readable all the while, so no event says when there is enough.
CASE(receive_peek_with_waitall) {
  Pair p = tcp_pair();
  Task reader([&] {
    EXPECT_EQ(get(p.near, 4, MSG_PEEK | MSG_WAITALL), "abcd");
    EXPECT_EQ(get(p.near), "abcd");
  });
  for (const char* piece : {"a", "bc", "d"}) put(p.far, piece), nap(10);
}

CASE(receive_message_with_waitall_fills_each_buffer_and_stops_at_a_passed_fd) {
  Pair p = unix_pair();
  Task reader([&] {
    char head[3], tail[9];
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    iovec parts[] = {{head, sizeof head}, {tail, sizeof tail}};
    msghdr message{nullptr, 0, parts, 2, control, sizeof control, 0};
    EXPECT_EQ(recvmsg(p.near, &message, MSG_WAITALL), 6);
    EXPECT_EQ(std::string(head, 3) + "|" + std::string(tail, 3), "abc|def");
    EXPECT_EQ(message.msg_controllen, sizeof control);
  });
  put(p.far, "ab"), nap(10), put(p.far, "cd"), nap(10);
  put_with_fd(p.far, "ef", p.far);
}

CASE(receive_obeys_the_low_water_mark) {
  Pair p = tcp_pair();
  const int four = 4;
  MUST(setsockopt(p.near, SOL_SOCKET, SO_RCVLOWAT, &four, sizeof four));
  put(p.far, "ab");
  Task reader([&] { EXPECT_EQ(get(p.near), "abcdef"); });
  put(p.far, "cdef");
}

// The usual way to stop a thread that reads datagrams. A non-blocking read would say EAGAIN.
CASE(receive_on_udp_ends_at_shutdown) {
  Pair p = udp_pair();
  Task reader([&] {
    char data[8], control[64];
    iovec part{data, sizeof data};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    EXPECT_EQ(recvmsg(p.near, &message, 0), 0);
    EXPECT_EQ(message.msg_controllen, 0);
  });
  MUST(shutdown(p.near, SHUT_RD));
}

struct Batch {
  char data[3][8];
  iovec parts[3];
  mmsghdr messages[3]{};
  Batch() {
    for (int i = 0; i < 3; ++i) {
      parts[i] = {data[i], sizeof data[i]};
      messages[i].msg_hdr.msg_iov = &parts[i], messages[i].msg_hdr.msg_iovlen = 1;
    }
  }
};

CASE(receive_many_waits_for_all_or_for_one) {
  Pair p = udp_pair();
  Task reader([&] {
    Batch batch;
    EXPECT_EQ(recvmmsg(p.near, batch.messages, 3, 0, nullptr), 3);
    for (unsigned i = 0; i < 3; ++i) EXPECT_EQ(batch.messages[i].msg_len, i + 1);
    EXPECT_EQ(recvmmsg(p.near, batch.messages, 3, MSG_WAITFORONE, nullptr), 1);
  });
  for (int size = 1; size <= 4; ++size) put(p.far, pattern(size)), nap(5);
}

// Its timeout is looked at only when a message comes.
CASE(receive_many_with_a_timeout) {
  Pair p = udp_pair();
  Task reader([&] {
    Batch batch;
    timespec limit{0, 1'000'000};
    EXPECT_EQ(recvmmsg(p.near, batch.messages, 3, 0, &limit), 1);
    EXPECT_EQ(limit.tv_nsec, 0);
  });
  nap(30), put(p.far, "x");
}

// Data and the end arrive while reads time out all the time. The end must not overtake the data.
CASE(receive_sees_no_end_before_the_last_byte) {
  const int listener = listening_socket();
  for (int round = 0; round < 150; ++round) {
    const Pair p = connected_pair(listener);
    set_timeout(p.near, SO_RCVTIMEO, 1);
    std::thread peer([&] { usleep(1000 + 13 * round), put(p.far, "x"), close(p.far); });
    std::string result;
    while ((result = get(p.near)) == error_text(EAGAIN)) continue;
    EXPECT_EQ(result, "x");
    peer.join(), close(p.near);
  }
}

CASE(receive_many_keeps_an_error_for_the_next_call) {
  const Pair p = udp_pair();
  put(p.far, "x"), close(p.far);
  Task reader([&] {
    Batch batch;
    EXPECT_EQ(recvmmsg(p.near, batch.messages, 3, 0, nullptr), 1);
    EXPECT_EQ(get(p.near), error_text(ECONNREFUSED));
    EXPECT_ERRNO(recvmmsg(-1, batch.messages, 0, 0, nullptr), EBADF);
  });
  put(p.near, "nobody is there");
}
