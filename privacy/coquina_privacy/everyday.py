"""Words that are too ordinary to be taken for personal data."""

from coquina_privacy.patterns import word_set

FUNCTION_WORDS = word_set("""
    a about above after again all already also always am an and another any anything anymore are
    as at be because been before being below between both but by can cannot could did do does
    doing don down during each either else even ever every few for from further had has have he
    her here him his how however i if in instead into is isn it its just last least less many may
    me might more most much must my never next no none nor not nothing now of off often on once
    one only or other our out over own please same several she should since so some something
    soon still such than thank thanks that the their them then there these they this those though
    through to today tomorrow too twice under unless until up us very via was we well were what
    when where whether which while who whose why will with within without would yes yesterday yet
    you your
    aber als auch auf aus bei bin bitte danke das dass dem den der die doch ein eine einen es für
    habe haben hat ich ihr ihre immer ist kann kein keine leider mehr mein meine mit nach nicht
    noch nun oder schon sehr seit sie sind und von vom war weil wieder wir wird wurde zu zum zur
    avec ce cette dans depuis déjà elle est et il je mais merci mon ne nous pas plus pour que qui
    sont sur toujours trop très un une vous
    como con desde es esta está gracias mi muy para pero por porque una y ya
    che già grazie ho ma mia mio molto non per sono troppo è
    alstublieft bedankt dat een en graag heb het ik maar met mijn naar niet nog ook voor wordt
    af att er fra från för har ikke inte jag jeg med men min mit mitt och og på som tack tak takk
    til till är
""")

# What people say of a password or an address, in place of giving it.
STATES = word_set("""
    absent bad blank broken case clear compromised correct default different empty expired false
    fine forgot forgotten gone good hard hidden incorrect insecure invalid known long lost
    mandatory mismatch missing necessary new nil null obsolete ok okay old optional private
    required reset right safe secure sent set short shown simple stale stolen strong stuck
    temporary true undefined unique unknown unsafe unset valid weak wrong
    abgelaufen falsch gesperrt korrekt leer richtig sicher ungültig unsicher vergessen weg
    bloqué bon erroné expiré faible faux invalide oublié perdu refusé vide
    bloqueada caducada correcta débil errónea incorrecta incorrecto inválida válida
    bloccata corretta errata sbagliata scaduta
    fout geblokkeerd goed kwijt ongeldig onjuist vergeten verkeerd verlopen
    feil fel felaktigt forkert glemt glömt ogiltigt spærret ugyldig udløbet
    errada errado esquecida expirada incorreta incorreto
    błędne błędny niepoprawne nieprawidłowe nieprawidłowy poprawne wygasło
    geçersiz hatalı unuttum yanlış забыл забыла истёк истек сброшен
""")

EVERYDAY_WORDS = (
    FUNCTION_WORDS
    | STATES
    | word_set("""
    access account address admin agent amount android answer app arrived ask asap back balance
    bank best bill billing box bug business buy call called cancel card care case cash change
    charge charged check cheers client code come company contact cost credit customer data date
    day days dear declined delivered delivery desk due early email end error eur euro euros fail
    failed fails fast fax fee file find first fix free full get give go got great hello help hi
    home hours id info invoice issue item items job key kind know late left let like line link
    list log login look love made mail make manager message minutes mobile money month months
    morning moved name need needed needs night note number office online open order package page
    paid parcel pass password pay payment people phone pin plan post price problem product ref
    reference refund regards reply report request return sales say says see send server service
    shipping shop sign sincerely site sorry start status stop store subject support system take
    team tel tell test text think ticket time times total transfer try update urgent usd use user
    version wait want way web website week weeks work working works year years
    monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december
    art bell bishop black blue bond book bright brook brown chance chase cook cross dawn dean
    drew earl faith field ford frank gene grace grant gray green grey guy hall hill hope house
    hunt jack joy king lane law lee little major man mark max miles park pat penny ray read reed
    rich rob rock rose rush sharp sky small snow son spring star stone sue summer sun swift ward
    white win winter wise wood young
    bestellung fehler grüße rechnung commande erreur facture factura pedido fattura ordine
    """)
)

TITLES = word_set("mr mrs ms miss mx dr prof professor sir herr frau mme mlle sr sra jr ii iii phd")
# Parts of a full name that do not name anybody when they stand alone.
TITLES_AND_PARTICLES = TITLES | word_set("""
    dame madam md al bin da das de del della den der di do dos du el ibn la le ten ter van von zu af
    av and the
""")
