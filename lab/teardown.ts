export interface Teardown {
  defer(step: () => unknown): void;
  /** Undoes everything, last first. Calling it again does nothing. */
  readonly run: () => Promise<void>;
}

/** Runs `build`, and undoes what it had done if it fails. */
export async function withTeardown<T>(build: (teardown: Teardown) => Promise<T>): Promise<T> {
  const steps: (() => unknown)[] = [];
  const run = async (): Promise<void> => {
    for (const step of steps.splice(0).reverse()) await step();
  };
  try {
    return await build({ defer: (step) => void steps.push(step), run });
  } catch (error) {
    await run();
    throw error;
  }
}
