// Calls to `wardfs ui`, with its token.

/** The server's refusal, in its own words. */
export class Refusal extends Error {}

/** Moves the token from the address to this origin's storage, out of history and screenshots. */
export function takeToken() {
  const [page, query] = location.hash.split("?");
  const params = new URLSearchParams(query);
  const token = params.get("token");
  if (token !== null) {
    localStorage.setItem("token", encodeURIComponent(token));
    params.delete("token");
    history.replaceState(null, "", params.size ? `${page}?${params}` : page);
  }
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {object} [ask]
 * @returns {Promise<Answers[Name]>}
 */
export async function call(name, ask = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const request = { method: "POST", headers, body: JSON.stringify(ask) };
  const response = await fetch(`/api/${name}`, request).catch(() => {
    throw new Error("`wardfs ui` is not answering; start it again, and open its new address");
  });
  const answer = await response.json();
  if (!response.ok) {
    throw new Refusal(answer.error.message);
  }
  return answer;
}

/**
 * Lets a page show a refusal in place of one of its parts.
 * @template T
 * @param {Promise<T>} answer
 * @returns {Promise<T | Refusal>}
 */
export function orRefusal(answer) {
  return answer.catch((error) => (error instanceof Refusal ? error : Promise.reject(error)));
}
