/* A variable that each coroutine has its own copy of, for C++:
 *
 *   struct Request { int id; };
 *   CO_ROUTINE_SPECIFIC(Request, request);
 *   ... request->id = 7; ...
 *
 * A copy starts as zero bytes, with no constructor, and is freed with its coroutine. Code outside
 * any coroutine has one for its thread. */
#ifndef COLOOP_CO_ROUTINE_SPECIFIC_H
#define COLOOP_CO_ROUTINE_SPECIFIC_H

#include <stdlib.h>

#include "co_routine.h"

extern "C++" {
namespace coloop {

/* Each Tag has a key of its own. */
template <class T, class Tag>
class Specific {
 public:
  /* Null if there is no memory. */
  T *operator->() const {
    static const pthread_key_t key = new_key();
    void *value = co_getspecific(key);
    if (!value && (value = calloc(1, sizeof(T))) && co_setspecific(key, value) != 0) {
      free(value);
      return NULL;
    }
    return static_cast<T *>(value);
  }

 private:
  static pthread_key_t new_key() {
    pthread_key_t key;
    if (co_owning_key_create(&key) != 0) abort();
    return key;
  }
};

}  // namespace coloop
}

#define CO_ROUTINE_SPECIFIC(type, name) \
  namespace {                           \
  struct coloop_tag_##name;             \
  }                                     \
  static ::coloop::Specific<type, coloop_tag_##name> name;

#endif
