/* While one of torch's operators runs, inside/values/ claims it: it knows what the operator writes, and will put
 * the results there. The operator's own launches and copies are then checked, and change nothing. */
#include "model.h"

static __thread bool claimed;
static __thread unsigned withheld;

bool hwgate_claimed(void) { return claimed; }
void hwgate_claim(void) { claimed = true, withheld = 0; }
unsigned hwgate_unclaim(void) { return claimed = false, withheld; }
bool claim_withholds(void) { return withheld += claimed, claimed; }
bool claim_has_withheld(void) { return claimed && withheld; }
