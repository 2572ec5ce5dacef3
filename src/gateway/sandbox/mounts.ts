// A sandbox's file system, as arguments for bubblewrap.
import { isInside } from './paths.js';

export interface Mount {
  /** Without links. */
  readonly path: string;
  readonly args: readonly string[];
  /** How the real file at `path` appears. Absent if something else takes its place. */
  readonly shows?: 'read-only' | 'writable';
  /** Made read-only once the mounts inside it are in place. */
  readonly isSealed?: boolean;
}

export function bind(path: string, shows: NonNullable<Mount['shows']>): Mount {
  return { path, args: [shows === 'writable' ? '--bind-try' : '--ro-bind-try', path, path], shows };
}

export function emptyFolder(path: string, isSealed = false): Mount {
  return { path, args: ['--tmpfs', path], isSealed };
}

/** Opening it fails, since the mount allows no device. With an empty kubeconfig, kubectl would try localhost:8080. */
export function unreadableFile(path: string): Mount {
  return { path, args: ['--ro-bind', '/dev/null', path] };
}

export function symlink(path: string, target: string): Mount {
  return { path, args: ['--symlink', target, path] };
}

/** How the real file at `path` appears among these mounts, if it does. */
export function visibilityOf(path: string, mounts: readonly Omit<Mount, 'args'>[]): Mount['shows'] {
  let nearest: Omit<Mount, 'args'> | undefined;
  for (const mount of mounts) {
    if (isInside(path, mount.path) && mount.path.length >= (nearest?.path.length ?? 0)) nearest = mount;
  }
  return nearest?.shows;
}

/** Outer folders come first. Of two mounts on one path, the later one counts. */
export function formatMounts(mounts: readonly Mount[]): string[] {
  const ordered = [...new Map(mounts.map((mount) => [mount.path, mount])).values()].sort(
    (a, b) => a.path.length - b.path.length,
  );
  return [
    ...ordered.flatMap(({ args }) => args),
    ...ordered.flatMap(({ path, isSealed }) => (isSealed ? ['--remount-ro', path] : [])),
  ];
}
