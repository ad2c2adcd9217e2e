// The only module that talks to the server.

const TIMEOUT_MS = 60_000;
const LATE_MS = 4000;

/** The address of a path or a query here. A name and token in the page's own address are left out. */
export function address(path, query = {}) {
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null));
  return url;
}

/** Returns the response, or throws an error whose `cause` is the status, if there is one. */
export async function request(url, { headers, ...options } = {}) {
  // The header tells the server not to make the browser ask for a password.
  const response = await fetch(url, { headers: { "X-Requested-With": "page", ...headers }, ...options }).catch(() => {
    throw new Error("The monitor does not answer.");
  });
  if (response.ok) return response;
  const { detail } = response.status === 401 ? { detail: "This page is not signed in." } : await response.json().catch(() => ({}));
  throw new Error(detail?.[0]?.msg ?? detail ?? `The monitor answered with error ${response.status}.`, { cause: response.status });
}

const json = async (url, options) => (await request(url, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options })).json();

export const get = (path, query) => json(address(path, query));

export const post = (path, query, body) =>
  json(address(path, query), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** The page's state after a request has failed. */
export const failedStatus = (error) => ({ state: error.cause === 401 ? "signed-out" : "lost" });

/** Gets what the page shows as current. It calls `onLate` if the answer is late, and goes on waiting for it. */
export function getCurrent(path, query, onLate) {
  const timer = setTimeout(onLate, LATE_MS);
  return get(path, query).finally(() => clearTimeout(timer));
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Returns a function that keeps a view's data fresh. It calls `ask` when its `key` has changed, and every `refreshMs`.
 * It gives the answer or the error, or null if it has not asked or has since asked again.
 */
export function refresher(refreshMs) {
  let asked = null;
  return async (key, ask) => {
    const question = JSON.stringify([key, Math.floor(Date.now() / refreshMs)]);
    if (question === asked) return null;
    asked = question;
    const answer = await ask().catch((error) => error);
    return question === asked ? answer : null;
  };
}
