/* Asks Linux for Intel's AMX tiles in each process of the host.
 *
 * Windows needs no such request, so onnxruntime's build for it uses the tiles as soon as the CPU has
 * them, and dies in its first 8-bit product. The permission does not outlive an exec.
 */
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };

__attribute__((constructor)) static void allow_tiles(void)
{
    syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
}
