// Only a post spends a login link, so that a preview which fetches it does no harm. A browser posts at once.
/** @type {HTMLFormElement} */ (document.getElementById("login-link")).submit();
