import { KubecredError } from '../core/error.js';
import { isInCluster, type Route } from '../transport/route.js';

// A path and a query that the URL parser would leave as they are: no dot segment, and nothing to escape.
const PLAIN = /^(?:\/[\w-][\w.:-]*)+(?:\?[\w%&+,.=-]+)?$/;

function foreignUrlError({ origin, prefix }: Route, url: URL | undefined): KubecredError {
  const shown = url && url.origin !== origin ? url.origin : 'that URL';
  return new KubecredError('foreign-url', `${shown} is outside the cluster at ${origin}${prefix}`, {
    fix: 'Pass a path such as /api/v1/pods. For another server, connect to it separately.',
  });
}

/** The path and query to send for a path below the server, or for a full URL. One that leads elsewhere is refused. */
export function resolvePath(route: Route, input: string): string {
  const { origin, prefix } = route;
  const below = input.startsWith(origin + prefix) ? input.slice(origin.length + prefix.length) : input;
  if (PLAIN.test(below)) return prefix + below;
  const isFull = /^(?:[a-z][a-z\d+.-]*:)?\/\//i.test(input);
  const written = isFull ? input : `${origin}${prefix}${input.startsWith('/') ? '' : '/'}${input}`;
  const url = URL.parse(written, origin) ?? undefined;
  if (!url || !isInCluster(route, url)) throw foreignUrlError(route, url);
  return url.pathname + url.search;
}
