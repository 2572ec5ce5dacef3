import fc from 'fast-check';

// The same inputs on every run, so that a failure is the code's. KUBECRED_SEED and KUBECRED_RUNS explore further.
fc.configureGlobal({
  seed: Number(process.env.KUBECRED_SEED ?? 1),
  numRuns: Number(process.env.KUBECRED_RUNS ?? 100),
});

export { fc };
