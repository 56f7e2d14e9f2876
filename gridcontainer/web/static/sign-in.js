import { fill, h } from "./dom.js";
import { useToken } from "./session.js";
import { copyable, problem } from "./widgets.js";

export function showSignIn(view, why, enter) {
  const token = h("input", {
    id: "token",
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
  });
  const refusal = h("div", why && problem({ message: why }));
  const submit = (event) => {
    event.preventDefault();
    useToken(token.value.trim()).then(enter, (error) => fill(refusal, problem(error)));
  };
  document.title = "Sign in · gridcontainer";
  fill(
    view,
    h(
      "section.card.sign-in",
      h("h1", "Sign in"),
      refusal,
      h("p", "This command opens a link that signs you in:"),
      h("p", copyable("gridcontainer open")),
      h(
        "form",
        { onsubmit: submit },
        h("label", { for: "token" }, "Or paste a token"),
        h("div.tools", token, h("button.primary", "Sign in")),
      ),
    ),
  );
}
