/* A mutex for the coroutines of one thread, for C++. */
#ifndef COLOOP_CO_COMM_H
#define COLOOP_CO_COMM_H

#include "co_routine.h"

/* Waiters get it in order of arrival. It is not recursive, and may be held across any wait. */
class clsCoMutex {
 public:
  clsCoMutex();
  ~clsCoMutex();
  void CoLock();
  void CoUnLock();

 private:
  clsCoMutex(const clsCoMutex &);
  clsCoMutex &operator=(const clsCoMutex &);

  void *lock_;
  int unused_ __attribute__((unused));
};

/* Holds a mutex until the end of its scope. */
class clsSmartLock {
 public:
  clsSmartLock(clsCoMutex *mutex) : held_(*mutex) { held_.CoLock(); }
  ~clsSmartLock() { held_.CoUnLock(); }

 private:
  clsCoMutex &held_;
};

#endif
