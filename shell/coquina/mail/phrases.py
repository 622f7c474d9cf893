"""What mail programs and their users write, as parts of patterns.

The languages are English, German, French, Spanish, Italian, Dutch, Polish, Portuguese, Swedish,
Danish, Norwegian, Finnish, Czech, Turkish and Russian.
"""

# What introduces an earlier message.

WROTE = (
    r"wrote|writes|schrieb|a écrit|escribió|ha scritto|schreef|napisał(?:\(a\)|a)?|pisze|escreveu"
    r"|skrev|kirjoitti|napsal(?:\(a\)|a)?|yazdı|(?:на)?писал(?:\(а\)|а)?|пишет|geschreven"
)
ON = r"On|Am|Le|El|Il|Op|W dniu|Dnia|Em|No dia|Den|På|Dne"
FROM = r"from|von|de|da|van|od|från|fra|lähettäjä|kimden|gönderen|от|от кого|expéditeur"
SENT = (
    r"sent|gesendet|envoyé|enviad[oa](?: el| em)?|inviato|verzonden|wysłano|wysłane|skickat|sendt"
    r"|lähetetty|odesláno|gönderildi|gönderilme|отправлено"
)
DATE = r"date|datum|fecha|data|dato|päivämäärä|päiväys|tarih|дата"
TO = r"to|an|à|a|pour|para|aan|do|till|til|vastaanottaja|komu|kime|alıcı|кому"
COPY = r"b?cc|kopie|copie|dw|kopia|kopi|kopio|bilgi|копия"
SUBJECT = (
    r"subject|betreff|objet|sujet|asunto|oggetto|onderwerp|temat|assunto|ämne|emne|aihe"
    r"|předmět|konu|тема"
)
OTHER_HEADER = r"reply-to|importance|attachments|sent by|antwort an|wichtigkeit|répondre à"
ORIGINAL = (
    r"original (?:message|appointment|e-?mail)|reply (?:message|separator)"
    r"|ursprüngliche nachricht"
    r"|original-?nachricht|message d['’]origine|message original|mensaje original"
    r"|messaggio originale|oorspronkelijk bericht|origineel bericht|oryginalna wiadomość"
    r"|wiadomość oryginalna|mensagem original|ursprungligt meddelande|originalmeddelande"
    r"|oprindelig (?:meddelelse|besked)|opprinnelig melding|alkuperäinen viesti"
    r"|původní (?:zpráva|e-mail)|ori?ji?nal (?:mesaj|[iİ]leti)|özgün [iİ]leti"
    r"|исходное сообщение"
)
FORWARDED = (
    r"(?:begin )?forwarded message|(?:anfang der )?weitergeleiteten? nachricht"
    r"|(?:début du )?message (?:transféré|réexpédié)|(?:inicio del )?mensaje reenviado"
    r"|(?:inizio )?messaggio inoltrato|(?:begin )?doorgestuurd bericht"
    r"|(?:początek |treść )?przekaz\w+ (?:dalej )?wiadomoś\w+|wiadomość przekazana(?: dalej)?"
    r"|(?:início da )?mensagem (?:re)?encaminhada|vidarebefordrat (?:meddelande|mejl|brev)"
    r"|(?:start på )?videresendt (?:meddelelse|besked|melding|mail)"
    r"|(?:edelleen ?lähetetty|välitetty) viesti(?: alkaa)?"
    r"|(?:začátek )?přeposlan\w+ (?:zpráv\w|e-mail)|[iİ]letilen (?:mesaj|[iİ]leti)"
    r"|(?:начало )?пере(?:сылаем|адресованн|сланн)\w+ сообщени\w"
)
ABOVE_THIS_LINE = (
    r"(?:above|below) this line|(?:oberhalb|über) dieser (?:zeile|linie)|dessus de cette ligne"
    r"|encima de esta línea|sopra (?:di )?questa (?:riga|linea)|boven deze (?:regel|lijn)"
    r"|powyżej tej linii|acima desta linha|ovanför (?:denna|den här) (?:rad|linje)\w*"
    r"|over denne linje\w*|tämän (?:rivin|viivan) yläpuolelle|nad (?:tento řádek|tuto čáru)"
    r"|bu satırın üst\w+|(?:выше|над) этой (?:строк|лини)\w+"
)
REPLY_PREFIX = r"re|aw|sv|vs|odp|antw|r|rif|res|ynt|отв"
FORWARD_PREFIX = r"fwd?|wg|tr|rv|i|enc|pd|vb|vl|doorst|[iİ]lt"

# What ends a message, or is added to it.

SIGN_OFF = (
    r"(?:(?:with )?(?:best|kind|kindest|warm|warmest|many thanks and|thanks (?:and|&)) )?regards"
    r"|best(?: wishes)?|all the best|(?:yours )?(?:sincerely|faithfully|truly)|cheers|br"
    r"|(?:mit )?(?:(?:freundlich|best|viel|lieb|herzlich|schön)e[nmr]? )?"
    r"gr(?:ü|ue|u)(?:ß|ss)(?:en?)?"
    r"|rgds|mfg|lg|vg"
    r"|(?:bien |très )?cordialement|bien à vous"
    r"|(?:sincères |meilleures )?salutations"
    r"|(?:un )?(?:cordial )?saludos?(?: cordiales)?|atentamente|(?:cordiali |distinti )?saluti"
    r"|cordialmente|(?:met )?(?:vriendelijke |hartelijke )?groet(?:en|jes)?|mvg"
    r"|pozdrawiam(?: serdecznie)?|z poważaniem|pozdrowienia|atenciosamente"
    r"|(?:com os )?(?:melhores )?cumprimentos|(?:med )?(?:vänliga? |bästa )?hälsning(?:ar)?|mvh"
    r"|(?:med )?(?:venlig |vennlig |bedste |beste )?hils(?:en|ner)"
    r"|(?:ystävällisin |parhain )?terveisin|s pozdravem|s úctou|saygılar(?:ımla)?"
    r"|[iİ]yi çalışmalar|с уважением"
)
THANKS = (
    r"(?:many )?thanks?(?: you)?(?: again| a lot| (?:very|so) much| in advance)?|thx"
    r"|danke(?: schön)?|vielen dank(?: im voraus)?|merci(?: beaucoup| d['’]avance)?"
    r"|(?:muchas )?gracias|grazie(?: mille)?|(?:alvast )?bedankt|dziękuję|obrigad[oa]|tack|takk?"
    r"|kiitos|děkuji|teşekkürler|спасибо"
)
GREETING = (
    r"hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|guten (?:tag|morgen)|liebe[rs]?"
    r"|sehr geehrte[rs]?|bonjour|bonsoir|salut|hola|buen[oa]s \w+|estimad[oa]s?|ciao|salve"
    r"|buongiorno|gentile|beste|geachte|hoi|dzień dobry|cześć|witam|olá|bom dia|boa tarde"
    r"|prezad[oa]s?|hej|hei|moi|dobrý den|ahoj|merhaba|здравствуйте|добрый день|привет"
)
SENT_FROM = (
    r"(?:sent (?:from|with|via|using)|get|(?:gesendet |diese nachricht wurde )?(?:von|mit)"
    r"|envoyé (?:de|depuis|à partir de)|télécharger|obtenir|enviad[oa] (?:desde|do|de|a partir do)"
    r"|obtener|obter o|inviato da[l]?|ottieni|(?:verstuurd|verzonden) (?:vanaf|vanuit|met)"
    r"|wysłan[eo] z|skicka[td] från|sendt fra|lähetetty|odesláno z|отправлено (?:с|из))"
)
MY = r"my|the|meine[mr]|mon|mi|meu|mio|mijn|mojego|min|minun|mého|моего"
DEVICE = (
    r"phone|iphone|smartphone|ipad|android|samsung|galaxy|huawei|blackberry|outlook|yahoo|mobile"
    r"|proton ?mail|(?:mail|courrier|correo|posta) (?:for|für|pour|para|per|voor) windows"
)
THIS_MAIL = (
    r"(?:this|diese[rs]?|ce|cet|cette|est[ea]|el presente|quest[oa]|(?:il|la) presente|dit|deze"
    r"|ta|tej|niniejsz\w+|detta|denna|det här|denne|dette|tämä|tämän|tato|tento|této|bu"
    r"|эт\w+|данн\w+|настоящ\w+) (?:electronic )?"
    r"(?:e-?\w{0,4}(?:mail|post)|mail|mess|mens|communic|comunic|transmi|nachricht|courri|correo"
    r"|bericht|wiadomoś|meddel|mejl|melding|besked|viest|sähköposti|zpráv|ileti|mesaj|сообщени"
    r"|письм|электронн)"
)
NOTICE = (
    r"(?:confidentiality|legal|important|privacy) (?:notice|note|statement)|disclaimer"
    r"|vertraulichkeitshinweis|aviso (?:legal|de confidencialidad\w?)|avis de confidentialité"
)
SECRET = (
    r"confiden|privileged|prohibited|vertraulich|riservat|vertrouwelijk|poufn|konfidenti"
    r"|fortrolig|konfidensi|luottamuksel|důvěrn|gizli|конфиденциальн|notify the sender"
)
# A disclaimer speaks to whoever may have got the mail, which a complaint about a leak does not.
WRONG_READER = (
    r"if you (?:are not|have received|received?)"
    r"|intended (?:to be \w+ )?(?:solely|only|exclusively)"
    r"|(?:solely|only) for the|sole use of the|if the reader|intended for the"
    r"|any unauthori[sz]ed (?:use|review|disclosure)"
    r"|(?:wenn|falls|sollten|sofern) sie (?:nicht|diese)|ausschlie(?:ß|ss)lich für"
    r"|si vous (?:n['’]\s?(?:en )?êtes|avez reçu|recevez)|(?:intention|usage) exclusi"
    r"|si (?:usted )?(?:no es|ha recibido|lo ha recibido|recibe)|(?:exclusiva|única)mente (?:a|p)"
    r"|(?:se|qualora) (?:non s(?:iete|iate|ei|ia)\b|avete|ha ricevuto|lo avete)|esclusivamente a"
    r"|(?:indien|als) u (?:niet|dit|deze)|uitsluitend (?:bestemd|bedoeld)"
    r"|je[śż]e?li (?:nie (?:jest|są)|otrzyma[łl])|wyłącznie dla"
    r"|(?:se|caso) (?:você )?(?:não |recebeu|tenha)"
    r"|om (?:du|ni) (?:inte|har)|hvis (?:du|de) (?:ikke|har|ved)|dersom du|jos (?:et |olet)"
    r"|mikäli (?:et|olet)|pokud (?:nejste|jste)|değilseniz|если вы (?:не|получили)"
)
MYSELF = r"(?-i:I)|my|ich|mein\w*|je|j['’]ai|mon|mio|mijn|ik|mój|meu|minha|jag|jeg|я|p\.?s"
WARNING = (
    r"caution|warning|attention|external(?: e-?mail| sender)?|achtung|vorsicht|warnung|extern[eo]?"
    r"|atención|precaución|attenzione|let op|waarschuwing|uwaga|atenção|cuidado|varning|advarsel"
    r"|varoitus|huomio|pozor|upozornění|dikkat|внимание"
)
OUTSIDE = (
    r"outside|extern|außerhalb|extérieur|fuera de|estern|buiten|spoza|zewnętrz|fora d|utanför"
    r"|uden ?for|utenfor|ekstern|ulkopuol|mimo|dışı|внешн|извне"
)
DO_NOT_CLICK = (
    r"(?:please )?(?:do not|don['’]t|never) (?:click|open)|(?:use|exercise) caution|klicken sie"
    r"|öffnen sie|ne cliquez|n['’]ouvrez|no (?:haga clic|abra)|non (?:cliccare|fare clic|aprire)"
    r"|klik (?:niet|ikke)|open geen|nie (?:klikaj|otwieraj)|não (?:clique|abra)|klicka inte"
    r"|ikke klikk|älä (?:klikkaa|avaa)|neklikejte|neotvírejte|не (?:переходите|открывайте)"
)
COMPANY_DETAILS = (
    r"registered (?:in|office)|company (?:no|number|reg)|sitz der|amtsgericht|registergericht"
    r"|geschäftsführ|siège social|au capital de|sede legale|sąd rejonowy|\s\|\s"
)
REFERENCE = (
    r"\b(?:order|invoice|ticket|account (?:n|id)|customer (?:n|id)|ref\b|iban|error|bestell|rechn"
    r"|kundenn|commande|factu|pedido|ordine|fattura|klantn|zamówien|faktur|tilaus|objednáv|sipariş"
    r"|заказ|fehler|erreur|fout|błąd).{0,25}\d|#\d"
)

# What makes a message lean on the one before it.

FORM = (
    r"(?:contact|web|online|feedback) ?form|form submission|formul[aäá]i?r|formulier|lomak"
    r"|modulo (?:di )?contatt|форм[аыу] обратной|(?:new|neue|nouveau|nuevo|nuovo|nieuwe?|now[aąe]"
    r"|nova|nytt?) (?:message|[ei]nquiry|nachricht|anfrage|mensa[jg]e|messaggio|bericht|wiadomoś"
    r"|meddel|besked|melding)"
)
ASKS_AGAIN = (
    r"any (?:news|updates?|progress|word|response|reply|answer|feedback|luck)|an update|updates?\?"
    r"|news\?|status\?|follow(?:ing)?[ -]up|(?:^|gentle |friendly |just a )(?:reminder|bump|ping)"
    r"|still (?:waiting|nothing|the same|not \w+|broken|happening)\W*$"
    r"|^(?:(?:that|this|it|still) ){0,2}(?:did|does) ?n['’o]t (?:help|work)"
    r"|(?:no|for (?:an?|your)) (?:reply|answer|response)|checking in|anyone\?|chance to look"
    r"|heard? (?:back|from|anything)|same (?:problem|issue|here|thing|error)"
    r"|my (?:last|previous|earlier) (?:e-?mail|message)"
    r"|neuigkeiten|(?:was|etwas) neues|(?:immer noch|noch immer)(?: \w+)?\W*$"
    r"|keine antwort|stand\?|^erinnerung"
    r"|rückmeldung|des nouvelles|du nouveau|relance|toujours (?:pas|rien|en attente)"
    r"|novedad\w*|noticias?|sigo (?:esperando|sin)|novità|aggiornament[oi]\?|notizie|sollecito"
    r"|nieuws|een update|nog steeds|nog geen|wieści|coś (?:nowego|wiadomo)|jakieś (?:now|inform)\w+"
    r"|nadal|novidades?|notícias?|(?:något|noget|noe) nytt?|nyhe[td]er|uppdatering\?|uutisia"
    r"|mitään uutta|novinky|něco nového|gelişme|haber var|новости|что(?:-нибудь|-то)? нового"
)
POINTS_BELOW = (
    r"fyi|fya|for your info\w*|forwarding|please advise\W*$|thoughts\?"
    r"|below(?! (?:zero|the|my|\d))"
    r"|(?:handle|take|at|into|help with|on|check|see) (?:this|that)(?: one)?(?:,? please)?\W*$"
    r"|care of (?:this|it)|z\.? ?k|zur (?:info\w*|kenntnis\w*)|unten|s\.u|anbei|pour info\w*"
    r"|ci-dessous|plus bas|abajo|para (?:tu|su) informaci\w+|sotto|per (?:conoscenza|info\w*)"
    r"|hieronder|onderstaande?|ter (?:info\w*|kennis\w*)|poniżej|do wiadomości|abaixo"
    r"|para conhecimento|nedan|för kännedom|neden(?:for|under)|til (?:orientering|info\w*)|alla"
    r"(?= olev|\W*$)|tiedoksi|níže|pro informaci|aşağı\w+|bilgi\w*nize|ниже|к сведению"
)
THIS = (
    r"this|these|that|it|dies\w*|das|ceci|ça|cela|est[oa]|quest[oa]|dit|deze|isto|isso"
    r"|detta|dette|tämä\w?|toto|bunu|это"
)
ANSWERS_BELOW = (
    r"(?:answers?|comments?|repl(?:y|ies)|responses?)(?: \w+){0,2} "
    r"(?:below|in-?line|in (?:red|blue))"
    r"|see in-?line|antworten(?: \w+){0,3} (?:unten|im text|in rot)"
    r"|réponses(?: \w+){0,2} (?:ci-dessous|dans le texte|en rouge)|respuestas(?: \w+){0,2} abajo"
    r"|risposte(?: \w+){0,2} sotto|antwoorden(?: \w+){0,2} hieronder|odpowiedzi poniżej"
    r"|respostas(?: \w+){0,2} abaixo|svar neda?e?n|vastaukse\w+ alla|odpovědi níže|ответы ниже"
)
EMPTY_WORD = (
    r"yes|no|ok|okay|sure|please|pls|do|it|go|ahead|correct|confirmed|agreed|urgent|done|and|well"
    r"|ja|nein|bitte|gerne?|oui|non|svp|d|accord|sí|si|sì|por|per|favore?|nee|graag|tak|nie|proszę"
    r"|sim|não|nej|nei|kyllä|ei|ano|ne|prosím|evet|hayır|lütfen|да|нет|пожалуйста"
)
