/* Closures without lambdas, for C++. Each macro takes up to seven variables. Since C++11, the copy
 * of a reference is a reference.
 *
 *   co_ref(shared, total);            // `shared.total` refers to `total`
 *   co_func(Add, shared, step) {      // a class with copies of `shared` and `step`
 *     shared.total += step;
 *   }
 *   co_func_end;
 *   stCoClosure_t *add = new Add(shared, step);
 *   add->exec(); */
#ifndef COLOOP_CO_CLOSURE_H
#define COLOOP_CO_CLOSURE_H

struct stCoClosure_t {
  virtual void exec() = 0;
  virtual ~stCoClosure_t() {}
};

#define co_ref(name, ...)                                \
  COLOOP_EACH(COLOOP_NAME_TYPE, name, ##__VA_ARGS__)     \
  struct type_##name {                                   \
    COLOOP_EACH(COLOOP_REFERENCE, name, ##__VA_ARGS__)   \
    COLOOP_CONSTRUCTOR(type_##name, name, ##__VA_ARGS__) \
  } name = type_##name(__VA_ARGS__);

#define co_func(name, ...)                           \
  COLOOP_EACH(COLOOP_NAME_TYPE, name, ##__VA_ARGS__) \
  struct name : stCoClosure_t {                      \
    COLOOP_EACH(COLOOP_COPY, name, ##__VA_ARGS__)    \
    COLOOP_CONSTRUCTOR(name, name, ##__VA_ARGS__)    \
    void exec()

#define co_func_end }

/* The rest serves the three above. A member hides the variable that it is named after, so each type
 * gets a name first. */
#if __cplusplus >= 201103L
#define COLOOP_NAME_TYPE(owner, x) typedef decltype(x) owner##_type_of_##x;
#else
#define COLOOP_NAME_TYPE(owner, x) typedef __typeof__(x) owner##_type_of_##x;
#endif
#define COLOOP_REFERENCE(owner, x) owner##_type_of_##x &x;
#define COLOOP_COPY(owner, x) owner##_type_of_##x x;
#define COLOOP_PARAMETER(owner, x) owner##_type_of_##x &given_##x,
#define COLOOP_INITIALISER(owner, x) x(given_##x),
#define COLOOP_PLUS_ONE(owner, x) +1

#define COLOOP_CONSTRUCTOR(type, owner, ...)                        \
  int _member_cnt;                                                  \
  type(COLOOP_EACH(COLOOP_PARAMETER, owner, ##__VA_ARGS__) int = 0) \
      : COLOOP_EACH(COLOOP_INITIALISER, owner, ##__VA_ARGS__)       \
            _member_cnt(0 COLOOP_EACH(COLOOP_PLUS_ONE, owner, ##__VA_ARGS__)) {}

/* Expands to f(owner, x) for each x. */
#define COLOOP_EACH(f, ...)                                                                       \
  COLOOP_NINTH(__VA_ARGS__, COLOOP_7, COLOOP_6, COLOOP_5, COLOOP_4, COLOOP_3, COLOOP_2, COLOOP_1, \
               COLOOP_0, )                                                                        \
  (f, __VA_ARGS__)
#define COLOOP_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define COLOOP_0(f, owner)
#define COLOOP_1(f, owner, x) f(owner, x)
#define COLOOP_2(f, owner, x, ...) f(owner, x) COLOOP_1(f, owner, __VA_ARGS__)
#define COLOOP_3(f, owner, x, ...) f(owner, x) COLOOP_2(f, owner, __VA_ARGS__)
#define COLOOP_4(f, owner, x, ...) f(owner, x) COLOOP_3(f, owner, __VA_ARGS__)
#define COLOOP_5(f, owner, x, ...) f(owner, x) COLOOP_4(f, owner, __VA_ARGS__)
#define COLOOP_6(f, owner, x, ...) f(owner, x) COLOOP_5(f, owner, __VA_ARGS__)
#define COLOOP_7(f, owner, x, ...) f(owner, x) COLOOP_6(f, owner, __VA_ARGS__)

#endif
