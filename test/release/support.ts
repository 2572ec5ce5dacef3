import { createScratch, run, stdoutOf } from '../../lab/index.js';
import { ROOT } from '../support/examples.js';

export const CHART = `${ROOT}deploy/chart`;
export const TSX = `${ROOT}node_modules/.bin/tsx`;

/** What `npm run package` makes from the current build, in the folder release/ of a scratch. */
export async function buildRelease() {
  const scratch = await createScratch();
  await stdoutOf(run(TSX, ['scripts/package/main.ts', scratch.path('release')], { cwd: ROOT, timeoutMs: 170_000 }));
  return {
    folder: scratch.path('release'),
    binary: scratch.path('release/kubecred'),
    image: scratch.path('release/kubecred-image.tar'),
    stop: () => scratch.remove(),
  };
}

export type Release = Awaited<ReturnType<typeof buildRelease>>;
