/* Keeps huge pages for the parts of the heap that are full, and only for those. They save a lookup most of its TLB
 * misses, and are safe because nothing forks.
 *
 * The allocator gives memory back in small pages. In a range that may be huge, the kernel's khugepaged later fills such
 * holes in again, even around a single page in use, and the allocator never learns of it. So this counts the holes in
 * each 2 MB of the heap, and tells the kernel which of those ranges are to stay in small pages.
 *
 * The first touch of a huge page can take many milliseconds. Given a second core, a thread therefore faults in the next
 * 6 to 16 MB of a growing heap. A heap of under 512 MB gives those back a second after it has stopped growing. */
#pragma once

/* Hooks into jemalloc, for the rest of the process's life. */
void pages_start_advising(void);
