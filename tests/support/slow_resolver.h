/* A module for glibc's resolver that asks nobody. It knows "localhost", and "slow.test", whose
 * lookups wait until they are let go. Both are 127.0.0.1, which it calls by the second name. */
#ifdef __cplusplus
extern "C" {
#endif

/* Makes it the process's only source of host names. */
void use_slow_resolver(void);
int slow_lookups_begun(void);
void answer_slow_lookups(int count);

#ifdef __cplusplus
}
#endif
