/* Linked between libcolib and the C library, it plays another process that shares a listener and
 * takes a connection at the worst moment: after any check, and just before the call. */
#define _GNU_SOURCE
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int connections_to_steal;

int accept4(int listener, struct sockaddr* peer, socklen_t* size, int flags) {
  if (connections_to_steal > 0)
    --connections_to_steal, close(syscall(SYS_accept4, listener, NULL, NULL, 0));
  return syscall(SYS_accept4, listener, peer, size, flags);
}
