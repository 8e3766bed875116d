/* Keeps huge pages for the parts of the heap that are full, and only for those.
 *
 * The allocator gives memory back in small pages. In a range that may be huge, the kernel's khugepaged later fills such
 * holes in again, even around a single page in use, and the allocator never learns of it. So this counts the holes in
 * each 2 MB of the heap, and tells the kernel which of those ranges are to stay in small pages. */
#pragma once

/* Hooks into jemalloc, for the rest of the process's life. */
void pages_start_advising(void);
