/* libco declares its context switch here, and programs include it without using that. coloop's is
 * not exposed. */
#include <stdlib.h>
