/* A library that knows nothing of coroutines, and makes calls before libcolib is set up. */
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int fds[2];

__attribute__((constructor)) static void before_main(void) {
  char byte;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) || write(fds[1], "x", 1) != 1) abort();
  if (poll(NULL, 0, 1) || read(fds[0], &byte, 1) != 1 || getenv("NO_SUCH_VARIABLE")) abort();
}

char client_receive(void) {
  char byte = 0;
  recvfrom(fds[0], &byte, 1, 0, NULL, NULL);
  return byte;
}

void client_send(char byte) { send(fds[1], &byte, 1, 0); }
